//go:build linux

package main

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary be the collector too, which saves linking it twice.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "--config" {
		main()
		return
	}
	m.Run()
}

// This module has helpers of its own. Importing the library's would raise OpenTelemetry above the Collector's version.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().String()
}

// start runs a program until it prints ready. The function that it returns stops it, and gives all that it printed.
func start(t *testing.T, cmd *exec.Cmd, ready string) (stop func() string) {
	out, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	cmd.Stdout, cmd.Stderr = out, out
	must(t, cmd.Start())
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), out.Close() })
	printed := func() string { text, _ := os.ReadFile(out.Name()); return string(text) }
	for began := time.Now(); !strings.Contains(printed(), ready); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("%s never printed %q:\n%s", cmd.Path, ready, printed())
		}
	}
	return func() string {
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd.Path, err, printed())
		}
		return printed()
	}
}

// certificate writes a certificate for 127.0.0.1 and its key into one file.
func certificate(t *testing.T) string {
	srv := httptest.NewTLSServer(nil)
	defer srv.Close()
	key, err := x509.MarshalPKCS8PrivateKey(srv.TLS.Certificates[0].PrivateKey)
	must(t, err)
	path := filepath.Join(t.TempDir(), "cert.pem")
	must(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return path
}

const config = `yaml:
receivers: {otlp: {protocols: {%s: {endpoint: %q%s}}}}
exporters: {file: {path: %q}}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {receivers: [otlp], exporters: [file]}
    metrics: {receivers: [otlp], exporters: [file]}
    logs: {receivers: [otlp], exporters: [file]}
`

func TestEverySignalReachesTheCollector(t *testing.T) {
	orders, cert := filepath.Join(t.TempDir(), "orders"), certificate(t)
	build := exec.Command("go", "build", "-o", orders, "./examples/orders")
	build.Dir, build.Env, build.Stderr = "../..", append(os.Environ(), "GOWORK="), os.Stderr
	must(t, build.Run())
	secure := fmt.Sprintf(", tls: {cert_file: %q, key_file: %[1]q}", cert)

	for name, test := range map[string]struct{ protocol, receiver, env, warning string }{
		"http":                     {"http", "", "ENDPOINT=http://ADDR", ""},
		"http with gzip":           {"http", "", "ENDPOINT=http://ADDR/ COMPRESSION=GZIP HEADERS=key=value,", ""},
		"https":                    {"http", secure, "ENDPOINT=https://ADDR CERTIFICATE=CERT", ""},
		"https and insecure":       {"http", secure, "ENDPOINT=https://ADDR CERTIFICATE=CERT INSECURE=true", ""},
		"grpc":                     {"grpc", "", "ENDPOINT=http://ADDR", ""},
		"grpc with gzip":           {"grpc", "", "ENDPOINT=http://ADDR COMPRESSION=gzip", ""},
		"grpc, https and insecure": {"grpc", secure, "ENDPOINT=https://ADDR CERTIFICATE=CERT INSECURE=true", ""},
		"grpc, bare":               {"grpc", "", "ENDPOINT=ADDR INSECURE=true", ""},
		"grpc, bare, TLS":          {"grpc", secure, "ENDPOINT=ADDR CERTIFICATE=CERT", ""},
		"grpc, dns":                {"grpc", "", "ENDPOINT=dns:///ADDR INSECURE=true", ""},
		"grpc, unix":               {"grpc", ", transport: unix", "ENDPOINT=unix://ADDR", ""},
	} {
		t.Run(name, func(t *testing.T) {
			addr, file := freeAddr(t), filepath.Join(t.TempDir(), "received")
			if strings.Contains(test.receiver, "unix") {
				addr = filepath.Join(t.TempDir(), "s")
			}
			stopCollector := start(t, exec.Command(os.Args[0], "--config", fmt.Sprintf(config, test.protocol, addr, test.receiver, file)), "Everything is ready")

			service := exec.Command(orders)
			service.Env = []string{
				"HTTP_ADDR=127.0.0.1:0", "ADMIN_ADDR=127.0.0.1:0", "GRPC_ADDR=127.0.0.1:0", "LASTCALL_FLUSH_TIMEOUT=20s", "OTEL_LOGS_EXPORTER=otlp",
				"OTEL_EXPORTER_OTLP_PROTOCOL=" + strings.Replace(test.protocol, "http", "http/protobuf", 1),
			}
			for setting := range strings.FieldsSeq(test.env) {
				service.Env = append(service.Env, "OTEL_EXPORTER_OTLP_"+strings.NewReplacer("ADDR", addr, "=CERT", "="+cert).Replace(setting))
			}
			printed := start(t, service, "INFO ready")()
			if warned := strings.Contains(printed, "WARN"); warned != (test.warning != "") || !strings.Contains(printed, test.warning) {
				t.Errorf("want the warning %q:\n%s", test.warning, printed)
			}
			stopCollector()
			received, err := os.ReadFile(file)
			must(t, err)
			for _, want := range []string{`"name":"startup"`, `"name":"shutdown"`, `"name":"lastcall.phase.duration"`, `"body":{"stringValue":"stopped"}`} {
				if !bytes.Contains(received, []byte(want)) {
					t.Errorf("the collector did not get %s", want)
				}
			}
		})
	}
}
