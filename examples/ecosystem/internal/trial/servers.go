//go:build linux

package trial

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
)

// Certificate writes a server's certificate and key. It returns the variables that name the two
// files, and a client's configuration that trusts them.
func Certificate(t *testing.T) (env []string, client *tls.Config) {
	certFile, keyFile, client := writeCertificate(t)
	return []string{"TLS_CERT=" + certFile, "TLS_KEY=" + keyFile}, client
}

func writeCertificate(t *testing.T) (certFile, keyFile string, client *tls.Config) {
	server, client := testcert.Pair(t)
	cert, dir := server.Certificates[0], t.TempDir()
	key, err := x509.MarshalECPrivateKey(cert.PrivateKey.(*ecdsa.PrivateKey))
	testkit.Must(t, err)
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	testkit.Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), 0o600))
	testkit.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), 0o600))
	client.Certificates = nil
	return certFile, keyFile, client
}

// Kubernetes starts an API server with no nodes, and returns it and the variable that leads to it.
func Kubernetes(t *testing.T) (apiServer *testkit.Process, env string) {
	etcd, api := testkit.Need(t, "etcd", "etcd from conda-forge"), testkit.Need(t, "kube-apiserver", "kubernetes-server from conda-forge")
	dir, store, peer, addr := t.TempDir(), "http://"+testaddr.Free(t), "http://"+testaddr.Free(t), testaddr.Free(t)
	testkit.Start(t, exec.Command(etcd, "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	certFile, keyFile, secure := writeCertificate(t)
	tokens, config := filepath.Join(dir, "tokens"), filepath.Join(dir, "config")
	testkit.Must(t, os.WriteFile(tokens, []byte("test,test,test,system:masters\n"), 0o600))
	testkit.Must(t, os.WriteFile(config, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://%s", "certificate-authority": %q, "tls-server-name": "127.0.0.1"}}],
		"users": [{"name": "test", "user": {"token": "test"}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, addr, certFile), 0o600))
	host, port, _ := net.SplitHostPort(addr)
	apiServer = testkit.Start(t, exec.Command(api, "--etcd-servers", store, "--bind-address", host, "--secure-port", port,
		"--advertise-address", host, "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "127.255.0.0/24",
		"--tls-cert-file", certFile, "--tls-private-key-file", keyFile, "--token-auth-file", tokens, "--authorization-mode", "RBAC",
		"--service-account-issuer", "test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile))

	client := Client(false, secure)
	testkit.Eventually(t, "the API server", func() bool {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+addr+"/api/v1/namespaces/default", nil)
		testkit.Must(t, err)
		req.Header.Set("Authorization", "Bearer test")
		resp, err := client.Do(req)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return apiServer, "KUBECONFIG=" + config
}

// HandOverLease starts two replicas of an example that runs demo.Lead, and stops the leader. It fails
// the test if their work overlaps. It returns the new leader, and for how many nanoseconds there was none.
func HandOverLease(t *testing.T, env string) (leader *testkit.Process, gap int64) {
	t.Helper()
	first := Example(t, env)
	first.AwaitText("work began", 1)
	second := Example(t, env)
	second.AwaitText("INFO ready", 1)
	first.Signal(syscall.SIGTERM)
	first.WantExit()
	second.AwaitText("work began", 1)
	at := func(p *testkit.Process, event string) int64 {
		match := regexp.MustCompile("work " + event + ` at (\d+)`).FindStringSubmatch(p.Output())
		if match == nil {
			t.Fatalf("no work %s", event)
		}
		nanos, err := strconv.ParseInt(match[1], 10, 64)
		testkit.Must(t, err)
		return nanos
	}
	gap = at(second, "began") - at(first, "ended")
	if gap < 0 {
		t.Errorf("two replicas worked at once, for %d ns", -gap)
	}
	return second, gap
}
