package main

import (
	"crypto/x509"
	"encoding/pem"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestStreams(t *testing.T) {
	const service = " --grpc RPC/grpc.testing.TestService/"
	rows := map[string]row{
		"unmarked":              {server: "lastcall, ends streams", flags: "--http WEB/events?type=text/plain", says: says(`"ended": 4`)},
		"ws://":                 {server: "lastcall, ends streams", flags: "--http ws://WEB/socket", says: says(`"ended": 4`)},
		"gRPC, no reflection":   {server: "lastcall, ends streams, no reflection", flags: service + "StreamingOutputCall", says: says(`"ended": 4`)},
		"gRPC, silent, two-way": {server: "lastcall, ends streams", flags: service + "FullDuplexCall", says: says(`"ended": 4`)},
	}
	for kind, flags := range map[string]string{
		"events": "--http WEB/events?type=text/event-stream", "events over HTTP/2": "--http2 WEB/events?type=text/event-stream",
		"WebSocket": "--http WEB/socket", "gRPC": service + "StreamingOutputCall",
	} {
		cut := causes(check.StreamCut)
		rows[kind+", ended"] = row{server: "lastcall, ends streams", flags: flags, says: says(`"ended": 4`, "Only streams were tested")}
		rows[kind+", failed"] = row{server: "lastcall, ends streams badly", flags: flags, want: cut, says: says(`"cut": 4`)}
		rows[kind+", dropped"] = row{server: "exits", flags: flags, want: cut, says: says(`"cut": 4`)}
		rows[kind+", held"] = row{server: "lastcall", flags: flags + " --limit 500ms", want: causes(check.StreamHeld, check.Outlasted), says: says(`"held_exit": 4`)}
	}
	runRows(t, rows)
}

func TestGRPCMessageAsJSON(t *testing.T) {
	const notFound = unary + ` --grpc-message {"responseStatus":{"code":5}} --expect-status NOT_FOUND`
	runRows(t, map[string]row{
		"reflection":     {server: "lastcall", flags: notFound},
		"old reflection": {server: "lastcall, old reflection", flags: notFound},
		"no reflection":  {server: "no health", flags: notFound, verdict: check.Inconclusive, says: says("turn reflection on")},
		"a wrong value":  {server: "lastcall", flags: unary + ` --grpc-message {"responseSize":"hunter2"}`, verdict: check.Inconclusive, says: says("not a valid grpc.testing.SimpleRequest")},
	})
}

const jobsFile = `@web = http://WEB/
### submit
# @expect-status 202
POST {{web}}jobs HTTP/2
Authorization: Bearer {{$processEnv TOKEN}}
Idempotency-Key: {{$uuid}}

id={{$uuid}}

###
# @expect-text is well
GET {{web}}

###
GRPC RPC/grpc.testing.TestService/UnaryCall

{"responseStatus": {"message": "{{$uuid}}"}}
`

func TestAcknowledgedWork(t *testing.T) {
	const verify = "--requests DIR/jobs.http --verify tee~DIR/given~|~grep~-vxFf~DIR/jobs;~test~$?~=~1"
	for name, w := range map[string]row{
		"kept":       {server: "lastcall", flags: verify, says: says(`"title": "submit"`, `"protocol": "HTTP/2"`, `"protocol": "gRPC"`)},
		"dropped":    {server: "lastcall, drops work", flags: verify, want: causes(check.WorkLost), says: says("POST http://WEB/jobs (submit) over HTTP/2", "exit status 1")},
		"no command": {server: "lastcall", flags: "--requests DIR/jobs.http --verify ./none", verdict: check.Inconclusive, says: says("could not be run")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.write("jobs.http", jobsFile)
			r := s.want(w)
			if name != "kept" || t.Failed() {
				return
			}
			given, stored := s.sortedLines("given"), s.sortedLines("jobs")
			if !slices.Equal(given, stored) || len(slices.Compact(given)) != r.Stops[0].Verified {
				t.Errorf("%d values were given, %d stored and %d reported", len(given), len(stored), r.Stops[0].Verified)
			}
		})
	}
}

func (s scene) sortedLines(name string) []string {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	testkit.Must(s.T, err)
	return slices.Sorted(strings.Lines(string(text)))
}

func TestRealEndpointOverTLS(t *testing.T) {
	server, _ := testcert.Pair(t)
	key, err := x509.MarshalPKCS8PrivateKey(server.Certificates[0].PrivateKey)
	testkit.Must(t, err)
	certText := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificates[0].Certificate[0]}))
	keyText := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	for name, w := range map[string]row{
		"trusted":        {flags: "--ca DIR/cert --cert DIR/cert --key DIR/key"},
		"unverified":     {flags: "-k --cert DIR/both"},
		"unknown server": {flags: "--cert DIR/both", verdict: check.Inconclusive, says: says("certificate signed by unknown authority")},
		"unknown client": {flags: "-k", verdict: check.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			for name, text := range map[string]string{"cert": certText, "key": keyText, "both": certText + keyText, "body": strings.Repeat("\x00", largeBody)} {
				testkit.Must(t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
			}
			w.server = s.expand("lastcall, TLS DIR/both")
			w.flags += " --http https://WEB/guarded?hunter2 --http2 https://WEB/guarded -H Host:127.0.0.1 -H Authorization:~Bearer~hunter2 -d @DIR/body"
			s.want(w)
		})
	}
}

func TestSecretsThatTheServerLogsAreHidden(t *testing.T) {
	t.Parallel()
	const flags = `--http me:pass%26word@WEB/gossip?a=b&key=%3Cquery%20value%3E -H Cookie:~a=b;~session=hunter2/x -d {"card":{"holder":"Zoë~\"Quill\""}}`
	r := newScene(t).want(row{server: "lastcall", flags: flags, verdict: check.Inconclusive})
	const line = `saw [hidden] "[hidden]" "[hidden]" [hidden] [hidden]`
	if strings.Count(r.Output, line) != strings.Count(r.Output, "saw") || !strings.Contains(r.Output, line) {
		t.Error(r.Output)
	}
}

func TestPlatformReachesTheProgram(t *testing.T) {
	t.Parallel()
	newScene(t).want(row{server: "lastcall", flags: "--platform Fly.io --http WEB/platform --expect-text fly"})
}

func TestWaiversAndJUnit(t *testing.T) {
	for name, test := range map[string]struct {
		flags, verdict            string
		code                      int
		failures, errors, skipped int
	}{
		"one of two":  {"--waive answer-changed", "FAIL: 1 fault", 1, 1, 0, 1},
		"both":        {"--waive answer-changed --waive Child_Left_Running,work-cut", "PASS: 2 faults waived", 0, 0, 0, 2},
		"not started": {"--ready WEB/missing --start-limit 1s", "NOT STARTED", 2, 0, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			code, out := s.run(s.args(http1+" --junit DIR/report.xml "+test.flags, "lastcall, waits, 404", shell(`sleep 60 & exec "$@"`)...))
			if code != test.code || !strings.Contains(out, test.verdict) || strings.Count(out, "Waived: ") != test.skipped {
				t.Errorf("exit code %d:\n%s", code, out)
			}
			text, err := os.ReadFile(filepath.Join(s.dir, "report.xml"))
			testkit.Must(t, err)
			var got struct {
				Failures []string `xml:"testsuite>testcase>failure"`
				Errors   []string `xml:"testsuite>testcase>error"`
				Skipped  []string `xml:"testsuite>testcase>skipped"`
			}
			testkit.Must(t, xml.Unmarshal(text, &got))
			if len(got.Failures) != test.failures || len(got.Errors) != test.errors || len(got.Skipped) != test.skipped {
				t.Errorf("%s", text)
			}
		})
	}
}
