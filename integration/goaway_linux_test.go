package integration

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// A relay is a proxy that speaks HTTP/2 to a distant server.
type relay struct {
	*lab.Network
	t    *testing.T
	door door
}

const relayFront = "127.0.0.1:8000"

func (r relay) config(name string, vars map[string]string) string {
	template, err := os.ReadFile(filepath.Join("testdata", name))
	testkit.Must(r.t, err)
	vars["FRONT"], vars["BACK"] = relayFront, r.door.addr()
	path := filepath.Join(r.t.TempDir(), name)
	testkit.Must(r.t, os.WriteFile(path, []byte(os.Expand(string(template), func(v string) string { return vars[v] })), 0o600))
	return path
}

func (r relay) haproxy() {
	options := map[bool]string{false: "proto h2", true: "ssl verify none alpn h2"}[r.door.tls]
	config := r.config("http2_haproxy.cfg", map[string]string{"OPTIONS": options})
	launchOn(r.t, r.Client, exec.Command(testkit.Need(r.t, "haproxy", "haproxy"), "-db", "-f", config))
}

func (r relay) nginx() {
	config := r.config("http2_nginx.conf", map[string]string{"SCHEME": map[bool]string{false: "grpc", true: "grpcs"}[r.door.tls]})
	launchOn(r.t, r.Client, exec.Command(testkit.Need(r.t, "nginx", "nginx"), "-e", "stderr", "-p", filepath.Dir(config), "-c", config))
}

func (r relay) node() {
	launchOn(r.t, r.Client, exec.Command(testkit.Need(r.t, "node", "nodejs"), "testdata/http2_proxy.js", relayFront, r.door.url("")))
}

func (r relay) reverseProxy() {
	back, err := url.Parse(r.door.url(""))
	testkit.Must(r.t, err)
	transport := &http.Transport{
		Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return r.Client.Dial(ctx, addr) },
	}
	transport.Protocols.SetHTTP2(r.door.tls)
	transport.Protocols.SetUnencryptedHTTP2(!r.door.tls)
	proxy := httputil.NewSingleHostReverseProxy(back)
	proxy.Transport = sendOnce{transport}
	front, l := &http.Server{Handler: proxy}, listenOn(r.t, r.Client, relayFront)
	go func() { _ = front.Serve(l) }()
	r.t.Cleanup(func() { _ = front.Close(); transport.CloseIdleConnections() })
}

// sendOnce tries a request again only if none of it was written. Go's client fails one for which it
// has picked a connection in the moment that it reads a GOAWAY, and no server can prevent that.
type sendOnce struct{ http.RoundTripper }

func (s sendOnce) RoundTrip(req *http.Request) (*http.Response, error) {
	var left atomic.Bool
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{WroteHeaders: func() { left.Store(true) }}))
	for again := false; ; again = true {
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader("x")), 1
		if resp, err := s.RoundTripper.RoundTrip(req.Clone(req.Context())); err == nil || left.Load() || again {
			return resp, err
		}
	}
}

func listenOn(t *testing.T, host *lab.Host, addr string) (l net.Listener) {
	testkit.Must(t, host.Do(func() (err error) {
		l, err = net.Listen("tcp", addr)
		return err
	}))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// serve starts a server on a copy of the socket.
func (r relay) serve(socket *net.TCPListener) *lifecycle.App {
	file, err := socket.File()
	testkit.Must(r.t, err)
	defer func() { _ = file.Close() }()
	l, err := net.FileListener(file)
	testkit.Must(r.t, err)
	srv := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(w, "ok")
	})}
	srv.Protocols.SetHTTP2(true)
	srv.Protocols.SetUnencryptedHTTP2(true)
	if r.door.tls {
		srv.TLSConfig, _ = testcert.Pair(r.t)
	}
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.GracePeriod(30*time.Second))
	lifecycle.Add(app, "web", httpserver.New(srv, httpserver.Listener(l)))
	testkit.Must(r.t, app.Start(r.t.Context()))
	r.t.Cleanup(func() { app.Shutdown() })
	return app
}

// Each server's successor shares its socket, so no connection is refused, and any failure is a loss.
func TestProxiesLoseNoHTTP2Request(t *testing.T) {
	t.Parallel()
	cases := sideBySide{t: t}
	defer cases.wait()
	for name, startProxy := range map[string]func(relay){
		"HAProxy": relay.haproxy, "nginx": relay.nginx, "Node": relay.node, "ReverseProxy": relay.reverseProxy,
	} {
		cases.each([]door{doorHTTP2, doorHTTP2TLS}, name, func(t *testing.T, d door) {
			network, err := lab.New(lab.Path{RoundTrip: 40 * time.Millisecond})
			if err != nil {
				testkit.Unavailable(t, err.Error())
			}
			t.Cleanup(network.Close)
			r, socket := relay{network, t, d}, listenOn(t, network.Server, d.addr()).(*net.TCPListener)
			app := r.serve(socket)
			startProxy(r)
			front := rig.Endpoint{Protocol: rig.ProtocolHTTP1, Addr: relayFront, Dial: network.Client.Dial, Target: "/"}
			testkit.Eventually(t, name, func() bool {
				session := front.Open()
				defer session.Close()
				return session.Send() == nil
			})
			load, err := rig.Crowd{Endpoint: front, Clients: 16, Pause: 30 * time.Millisecond}.Begin()
			testkit.Must(t, err)
			for stop := 1; stop <= 5 && load.Await(50); stop++ {
				next := r.serve(socket)
				wantNoLossReported(t, app.Shutdown())
				app = next
			}
			if err := load.End(); err != nil || load.Refused.Load() > 0 {
				t.Errorf("the first loss: %v", err)
			}
			t.Log(&load.Tally)
		})
	}
}
