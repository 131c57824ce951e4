package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/testkit"
)

func command(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(t.Context(), args, &out, &errs)
	return code, out.String(), errs.String()
}

// The program here does not exist, so nothing is loaded even if a guard fails.
func TestBadUsage(t *testing.T) {
	huge := filepath.Join(t.TempDir(), "huge")
	testkit.Must(t, os.WriteFile(huge, make([]byte, check.MaxFile+1), 0o600))
	for flags, want := range map[string]string{
		"--bogus=hunter2":                       "there is no flag --bogus",
		"-ume:hunter2":                          "there is no flag -u\n",
		"--http ftp://localhost/?hunter2":       "--http: want an address",
		"--http2 http://me:hunter2@localhost:0": "want a port",
		"--http2 ws://localhost":                "WebSocket opens with a GET over HTTP/1.1",
		"--header hunter2":                      "header number 1",
		"-H Authorization: Bearer hunter2":      "quotes around a value with spaces",
		"--header Connection:close":             "manage Connection",
		"--body @" + huge:                       "larger than 4 MiB",
		"--body @hunter2":                       "--body: the file cannot be read",
		"--method POST -X PUT":                  "--method is given twice",
		"-d hunter2 --body hunter2":             "--body is given twice",
		"--method --json":                       "--method needs a value",
		"--insecure true":                       "write --insecure alone",
		"--insecure=hunter2":                    "want true or false",
		"--grpc :1 --grpc-message main.go":      "neither valid JSON nor",
		"--grpc :1 --grpc-method Get":           "want a gRPC method",
		"--grpc-method a.B/Get":                 "need --grpc",
		"--ca main.go":                          "holds no certificate",
		"--cert main.go":                        "--cert and --key",
		"--key main.go":                         "--key needs --cert",
		"--method G/T":                          "want a method",
		"--stops 0":                             "--stops",
		"--stops hunter2":                       "--stops: want a whole number",
		"--rtt 40":                              "--rtt: want a unit, as in 40ms or 40s",
		"--rtt -1s":                             "--rtt",
		"--limit 0":                             "--limit",
		"--lag 1m":                              "--lag",
		"--expect-status 2000":                  "--expect-status",
		"--waive everything":                    "kept-connection-closed",
		"--platform mars":                       "kubernetes",
		"--verify true":                         "put {{$uuid}} in a request",
		"--junit none/report.xml":               "--junit",
		"--requests main.go":                    "--requests: line",
		"-- TOKEN=hunter2":                      "-- env TOKEN=VALUE PROGRAM",
		strings.Repeat("--grpc :1 ", 16):        "from 1 to 16",
	} {
		args := strings.Fields("check --http http://127.0.0.1:1 " + flags + " -- ./none")
		if code, out, errs := command(t, args...); code != exitUsage || out != "" || !strings.Contains(errs, want) || strings.Contains(errs, "hunter2") {
			t.Errorf("%s: exit code %d: %s%s", flags, code, out, errs)
		}
	}
	for args, want := range map[string]int{"": 2, "chek": 2, "check": 2, "check --grpc :1": 2, "help": 0, "check --help": 0, "probe -h": 0, "probe": 1, "--version": 0, "check --version": 0} {
		if code, out, errs := command(t, strings.Fields(args)...); code != want || (out != "") != (want == 0) || (errs != "") == (want == 0) {
			t.Errorf("%q: exit code %d: %s%s", args, code, out, errs)
		}
	}
}

func TestFlagAfterTheProgram(t *testing.T) {
	args := []string{"--http", ":1", os.Args[0], "--lag", "2s"}
	if err := newCheckFlags().resolve(args); err == nil || !strings.Contains(err.Error(), "--lag stands after the program") {
		t.Errorf("without --: %v", err)
	}
	f := newCheckFlags()
	testkit.Must(t, f.resolve(slices.Insert(args, 2, "--")))
	if f.config.Lag != 0 || len(f.config.Command) != 3 {
		t.Errorf("with --: %+v", f.config)
	}
}

// resolve goes no further than the flags, so nothing is sent.
func resolve(flags string) (check.Config, error) {
	f := newCheckFlags()
	err := f.resolve(strings.Fields(flags + " -- ./none"))
	return f.config, err
}

func TestTargetsAsPeopleTypeThem(t *testing.T) {
	for flags, want := range map[string]string{
		"--http localhost:8080/x":                    "GET localhost:8080 /x map[]",
		"-http=:8080":                                "GET localhost:8080 / map[]",
		"--http HTTPS://LocalHost -k":                "GET LocalHost:443 / map[]",
		"--http :1 --body a=b":                       "POST localhost:1 / map[Content-Type:[application/x-www-form-urlencoded]]",
		"--http :1 -d{} -Xput -H a:b -Hc:d":          "PUT localhost:1 / map[A:[b] C:[d] Content-Type:[application/json]]",
		"--http :1 -X GET --data x -H content-type:": "GET localhost:1 / map[Content-Type:[]]",
		"--http :1 -H Connection:keep-alive":         "GET localhost:1 / map[]",
		"--grpc :1 --grpc-method pkg.Svc.Method":     " localhost:1 /pkg.Svc/Method map[]",
		"--grpc :1 --grpc-method /a.v1.Svc/Method":   " localhost:1 /a.v1.Svc/Method map[]",
		"--grpc grpc://127.0.0.1:1/Svc/Method":       " 127.0.0.1:1 /Svc/Method map[]",
	} {
		c, err := resolve(flags)
		if err != nil {
			t.Errorf("%s: %v", flags, err)
			continue
		}
		target := c.Targets[0]
		if got := fmt.Sprint(target.Method, " ", target.Addr, " ", target.Path, " ", target.Header); got != want {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func TestPlatformsAndSignals(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                    "terminated 0s 30s",
		"--signal 2":                          "interrupt 0s 30s",
		"--platform kubernetes":               "terminated 5s 30s",
		"--platform fly":                      "interrupt 0s 5s",
		"--lag 1s --platform k8s --limit 1m":  "terminated 1s 1m0s",
		"--platform nomad --signal SIGTERM":   "terminated 0s 5s",
		"--platform cloud-run --lag=500MS -k": "terminated 500ms 10s",
	} {
		c, err := resolve("--http :1 " + flags)
		if got := fmt.Sprint(c.Signal, c.Lag, c.Limit); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", flags, got, err, want)
		}
	}
}

func TestOnlyThisMachineIsATarget(t *testing.T) {
	file := filepath.Join(t.TempDir(), "requests.http")
	for host, want := range map[string]bool{
		"127.0.0.1": true, "[::1]": true, "LocalHost": true, "api.localhost": true, "0.0.0.0": true,
		"192.0.2.1": false, "[2001:db8::1]": false, "service.invalid": false, "localhost.invalid": false, "127.0.0.1@service.invalid": false,
	} {
		testkit.Must(t, os.WriteFile(file, []byte("GET http://"+host), 0o600))
		for _, flags := range []string{"--http " + host, "--http2 https://" + host, "--grpc " + host + ":1", "--http :1 --ready ws://" + host, "--requests " + file} {
			if _, err := resolve(flags); want && err != nil || !want && !errors.Is(err, check.ErrNotLocal) {
				t.Errorf("%s for %s: %v", flags, host, err)
			}
		}
	}
}

func TestProbe(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/hangs", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	web := httptest.NewServer(mux)
	defer web.Close()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	rpc, status := grpc.NewServer(), grpchealth.NewServer()
	status.SetServingStatus("down", healthpb.HealthCheckResponse_NOT_SERVING)
	healthpb.RegisterHealthServer(rpc, status)
	go func() { _ = rpc.Serve(l) }()
	defer rpc.Stop()
	for args, want := range map[string]string{
		web.URL + "/ok": "", web.URL + "/missing?hunter2": "/missing: not ready: 404", web.URL + "/hangs --timeout 50ms": "no answer within 50ms",
		"--grpc ADDR": "", "--grpc ADDR --service down": "NOT_SERVING", "--grpc ADDR --service unknown": "NotFound", "--grpc ADDR --grpc-tls": "tls",
	} {
		code, _, errs := command(t, strings.Fields("probe "+strings.Replace(args, "ADDR", l.Addr().String(), 1))...)
		if code != min(len(want), 1) || !strings.Contains(errs, want) || strings.Contains(errs, "hunter2") {
			t.Errorf("%s: exit code %d: %s", args, code, errs)
		}
	}
}
