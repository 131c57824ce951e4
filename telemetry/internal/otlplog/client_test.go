package otlplog

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type logsService struct {
	collectorpb.UnimplementedLogsServiceServer
	got chan<- string
}

func (s logsService) Export(ctx context.Context, logs *collectorpb.ExportLogsServiceRequest) (*collectorpb.ExportLogsServiceResponse, error) {
	s.got <- fmt.Sprint("gRPC ", metadata.ValueFromIncomingContext(ctx, "api-key"), logs)
	return new(collectorpb.ExportLogsServiceResponse), nil
}

// startCollector takes both transports over mutual TLS, and sets the variables for reaching it.
func startCollector(t *testing.T) <-chan string {
	got, rpc := make(chan string, 1), grpc.NewServer()
	collectorpb.RegisterLogsServiceServer(rpc, logsService{got: got})
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Type") == "application/grpc" {
			rpc.ServeHTTP(w, r)
		} else if unpacked, err := gzip.NewReader(r.Body); err == nil && r.Header.Get("Content-Encoding") == "gzip" {
			body, _ := io.ReadAll(unpacked)
			got <- fmt.Sprint(r.URL.Path, " ", r.Header["Api-Key"], string(body))
		}
	}))
	srv.EnableHTTP2, srv.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	srv.StartTLS()
	t.Cleanup(srv.Close)

	key, err := x509.MarshalPKCS8PrivateKey(srv.TLS.Certificates[0].PrivateKey)
	must(t, err)
	cert := &pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw}
	for name, block := range map[string]*pem.Block{"CERTIFICATE": cert, "LOGS_CLIENT_CERTIFICATE": cert, "LOGS_CLIENT_KEY": {Type: "PRIVATE KEY", Bytes: key}} {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
		t.Setenv(prefix+name, path)
	}
	t.Setenv(prefix+"ENDPOINT", srv.URL+"/base/")
	return got
}

func TestBothTransports(t *testing.T) {
	for overGRPC, want := range map[bool]string{false: "/base/v1/logs [a b]", true: "gRPC [a b]"} {
		got := startCollector(t)
		t.Setenv(prefix+"HEADERS", "api-key=wrong")
		t.Setenv(prefix+"LOGS_HEADERS", " Api-Key = a%20b ,")
		t.Setenv(prefix+"COMPRESSION", " GZIP")
		e, err := New(resource.NewSchemaless(attribute.String("service.name", "orders")), overGRPC)
		must(t, err)
		slog.New(e.Handler()).Info("hello")
		must(t, e.Shutdown(t.Context()))
		select {
		case request := <-got:
			if !strings.HasPrefix(request, want) || !strings.Contains(request, "hello") || !strings.Contains(request, "orders") {
				t.Errorf("got %q, want %q", request, want)
			}
		default:
			t.Errorf("nothing came, want %q", want)
		}
	}
}

func TestHTTPFaults(t *testing.T) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, _ = io.Copy(io.Discard, r.Body); r.URL.Path {
		case "/busy":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/hang":
			<-r.Context().Done()
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer srv.Close()
	for path, want := range map[string]bool{"/busy": true, "/hang": true, "/denied": false} {
		t.Setenv(prefix+"LOGS_ENDPOINT", srv.URL+path+"?token=hunter2")
		if t.Setenv(prefix+"TIMEOUT", ""); path == "/hang" {
			t.Setenv(prefix+"TIMEOUT", "20")
		}
		s, err := readSettings(false)
		must(t, err)
		if retry, err := newHTTPClient(s).send(t.Context(), nil); retry != want || err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: retry is %v, with %v", path, retry, err)
		}
	}
}
