package integration

import (
	"bytes"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// A proxy starts a program that listens on front and passes requests to back.
type proxy func(t *testing.T, front, back string)

// defaultProxies have no setting that they could run without.
var defaultProxies = map[string]proxy{
	"HAProxy":      haproxyWith("default_haproxy.cfg"),
	"nginx":        nginxWith("default_nginx.conf"),
	"Caddy":        caddyProxy,
	"ReverseProxy": reverseProxyWith(nil),
}

func proxyConfig(t *testing.T, name, front, back string) string {
	template, err := os.ReadFile(filepath.Join("testdata", name))
	testkit.Must(t, err)
	host, _, _ := net.SplitHostPort(front)
	vars := map[string]string{"FRONT": front, "FRONT_HOST": host, "BACK": back, "OPTIONS": "proto h2", "SCHEME": "grpc"}
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, []byte(os.Expand(string(template), func(v string) string { return vars[v] })), 0o600))
	return path
}

func haproxyWith(config string) proxy {
	return func(t *testing.T, front, back string) {
		testkit.Start(t, exec.Command(testkit.Need(t, "haproxy", "haproxy"), "-db", "-f", proxyConfig(t, config, front, back)))
	}
}

func nginxWith(config string) proxy {
	return func(t *testing.T, front, back string) {
		path := proxyConfig(t, config, front, back)
		testkit.Start(t, exec.Command(testkit.Need(t, "nginx", "nginx"), "-e", "stderr", "-p", filepath.Dir(path), "-c", path))
	}
}

func caddyProxy(t *testing.T, front, back string) {
	path := proxyConfig(t, "default_Caddyfile", front, back)
	cmd := exec.Command(testkit.Need(t, "caddy", "caddy"), "run", "--adapter", "caddyfile", "--config", path)
	cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+filepath.Dir(path), "XDG_DATA_HOME="+filepath.Dir(path))
	testkit.Start(t, cmd)
}

func reverseProxyWith(protocols *http.Protocols) proxy {
	return func(t *testing.T, front, back string) {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.Protocols = protocols
		handler := &httputil.ReverseProxy{Transport: transport, ErrorLog: log.New(t.Output(), "", 0), Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: back})
			if protocols != nil {
				setGetBody(r.Out)
			}
		}}
		l, err := net.Listen("tcp", front)
		testkit.Must(t, err)
		srv := &http.Server{Handler: handler}
		go func() { _ = srv.Serve(l) }()
		t.Cleanup(func() { _ = srv.Close() })
		t.Cleanup(transport.CloseIdleConnections)
	}
}

// setGetBody is what Go's HTTP/2 client needs. Without it, the client fails a POST for which it has picked
// a connection, and written nothing, when it reads any GOAWAY. It hides no loss of the server's, which
// warns of each stream that it refuses.
func setGetBody(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
}

// behind starts an app with one server and a proxy in front of it, and returns the proxy's address.
func behind(t *testing.T, start proxy, server *httpserver.Server, opts ...lifecycle.Option) (app *lifecycle.App, front string) {
	app = lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...)
	lifecycle.Add(app, "web", server)
	testkit.Must(t, app.Start(t.Context()))
	t.Cleanup(func() { app.Shutdown() })
	front = testaddr.Free(t)
	start(t, front, server.Addr().String())
	testkit.Eventually(t, "the proxy", func() bool {
		c, err := net.Dial("tcp", front)
		return err == nil && c.Close() == nil
	})
	return app, front
}

// A response of no stated length that the drain lets finish must be whole, and one that is cut must
// not look so. nginx asks in HTTP/1.0, where only a reset tells the two apart.
func TestDefaultProxiesShowWhetherAResponseWasCut(t *testing.T) {
	rows := bytes.Repeat([]byte("a row\n"), 20000) // That is more than the proxies keep to themselves.
	for name, start := range defaultProxies {
		for outcome, grace := range map[string]time.Duration{"finishes": time.Minute, "is cut": 50 * time.Millisecond} {
			if name == "Caddy" && outcome == "is cut" {
				continue // Caddy 2.6 logs the broken connection, and then ends the response as if it were whole.
			}
			t.Run(name+"/"+outcome, func(t *testing.T) {
				app, front := behind(t, start, httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, _ = w.Write(rows)
					<-lifecycle.UntilDrain(r.Context()).Done()
					if outcome == "is cut" {
						<-r.Context().Done()
						return
					}
					_, _ = w.Write(rows)
				})}), lifecycle.GracePeriod(grace))
				resp, err := http.Get("http://" + front)
				testkit.Must(t, err)
				defer resp.Body.Close()
				app.Stop(nil)
				body, err := io.ReadAll(resp.Body)
				looksWhole, isWhole := err == nil, len(body) == 2*len(rows)
				if looksWhole != isWhole || isWhole != (outcome == "finishes") {
					t.Errorf("got %s with %d bytes of %d, and the error %v", resp.Status, len(body), 2*len(rows), err)
				}
			})
		}
	}
}

func TestProxiesLoseNoPOSTOverAThousandRetirements(t *testing.T) {
	testkit.Slow(t)
	const retirements = 1000
	onlyHTTP2 := new(http.Protocols)
	onlyHTTP2.SetUnencryptedHTTP2(true)
	for name, start := range map[string]proxy{
		"HAProxy":            defaultProxies["HAProxy"],
		"nginx":              nginxWith("keepalive_nginx.conf"), // By default it keeps no connection to retire.
		"ReverseProxy":       defaultProxies["ReverseProxy"],
		"HAProxy HTTP2":      haproxyWith("http2_haproxy.cfg"),
		"nginx HTTP2":        nginxWith("http2_nginx.conf"),
		"ReverseProxy HTTP2": reverseProxyWith(onlyHTTP2),
	} {
		t.Run(name, func(t *testing.T) {
			const age = 10 * time.Millisecond
			var retired, handled atomic.Int64
			var born sync.Map
			srv := &http.Server{Addr: "127.0.0.1:0", Protocols: new(http.Protocols)}
			srv.Protocols.SetHTTP1(true)
			srv.Protocols.SetUnencryptedHTTP2(true)
			srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				handled.Add(1)
				_, _ = io.WriteString(w, "ok")
				if w.Header().Get("Connection") == "close" {
					retired.Add(1)
				}
			})
			// An HTTP/2 connection's GOAWAY does not show here, so one that closes past its age counts.
			srv.ConnState = func(c net.Conn, state http.ConnState) {
				since, _ := born.LoadOrStore(c, time.Now())
				if state == http.StateClosed && strings.HasSuffix(name, "HTTP2") && time.Since(since.(time.Time)) > age {
					retired.Add(1)
				}
			}
			app, front := behind(t, start, httpserver.New(srv, httpserver.MaxConnectionAge(age)))
			endpoint := rig.Endpoint{Protocol: rig.ProtocolHTTP1, Addr: front, Dial: testkit.Dial, Target: "/"}
			load, err := rig.Crowd{Endpoint: endpoint, Clients: 8, Pause: 4 * time.Millisecond}.Begin()
			testkit.Must(t, err)
			for limit := time.Now().Add(2 * time.Minute); retired.Load() < retirements && time.Now().Before(limit); {
				if !load.Await(50) {
					break
				}
			}
			load.WantNoLoss(t)
			t.Logf("%d retirements, %d handled: %v", retired.Load(), handled.Load(), load)
			if retired.Load() < retirements || load.Refused.Load() > 0 {
				t.Errorf("want %d retirements and no refusal", retirements)
			}
			if handled.Load() != load.Served.Load() {
				t.Error("a request was handled twice")
			}
			wantNoLossReported(t, app.Shutdown())
		})
	}
}

// wantNoLossReported allows one warning. A proxy that has dialled for a request may find another connection
// free first, and then never uses the new one.
func wantNoLossReported(t *testing.T, report *lifecycle.Report) {
	t.Helper()
	for _, f := range report.Failures {
		if !strings.Contains(f.Err.Error(), "connections closed with no complete request") {
			t.Error(report)
		}
	}
}
