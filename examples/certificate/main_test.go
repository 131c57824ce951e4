package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// issue writes a new certificate and its key, and returns a configuration that trusts only that.
func issue(t *testing.T, certFile, keyFile string) *tls.Config {
	server, client := testcert.Pair(t)
	cert := server.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), 0o600))
	testkit.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return client
}

func TestRenewal(t *testing.T) {
	dir := t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	first := issue(t, certFile, keyFile)
	app := newApp(certFile, keyFile)
	h := lifecycletest.Start(t, app)
	trusting := func(config *tls.Config) *http.Client {
		return &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	}
	wantServed := func(when string, client *http.Client) {
		t.Helper()
		if _, err := client.Head("https://" + h.Addr("web")); err != nil {
			t.Errorf("%s: %v", when, err)
		}
	}
	connected := trusting(first)
	wantServed("at first", connected)

	issue(t, certFile, filepath.Join(dir, "other.pem")) // As if the key had not been written yet.
	if app.Reload(t.Context()) == nil {
		t.Error("a certificate was loaded with the wrong key")
	}
	wantServed("after a failed reload", trusting(first))

	second := issue(t, certFile, keyFile)
	testkit.Must(t, app.Reload(t.Context()))
	wantServed("after the renewal", trusting(second))
	wantServed("on a connection from before the renewal", connected)

	if report := h.Stop(); report.ExitCode() != 0 || len(report.Failures) != 1 {
		t.Errorf("want a clean stop, and the failed reload as its one warning:\n%v", report)
	}
}

func TestNoStartWithoutACertificate(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.pem")
	if err := newApp(missing, missing).Start(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the start gave %v", err)
	}
}
