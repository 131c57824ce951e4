package httpserver_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

var errBoom = errors.New("boom")

// ownStart embeds the adapter and replaces its start.
type ownStart struct {
	*httpserver.Server
	start func() error
}

func (s ownStart) Start(context.Context) error { return s.start() }

func TestTheThreeCases(t *testing.T) {
	type maker = func(context.Context) (*http.Server, error)
	// run starts and stops an app, and returns how often make was called.
	run := func(make maker, add func(*lifecycle.App, *httpserver.Server)) (calls int, report *lifecycle.Report) {
		app := newApp()
		add(app, httpserver.Build(func(ctx context.Context) (*http.Server, error) { calls++; return make(ctx) }))
		_ = app.Start(t.Context())
		report = app.Shutdown()
		return calls, report
	}
	plainly := func(app *lifecycle.App, s *httpserver.Server) { lifecycle.Add(app, "web", s) }
	replacing := func(start func() error) func(*lifecycle.App, *httpserver.Server) {
		return func(app *lifecycle.App, s *httpserver.Server) { lifecycle.Add(app, "web", ownStart{s, start}) }
	}
	fine := func(context.Context) (*http.Server, error) { return &http.Server{Addr: "127.0.0.1:0"}, nil }

	t.Run("start gave a server", func(t *testing.T) {
		stops := make(chan struct{}, 2)
		calls, report := run(func(ctx context.Context) (*http.Server, error) {
			srv, _ := fine(ctx)
			srv.RegisterOnShutdown(func() { stops <- struct{}{} })
			return srv, nil
		}, plainly)
		<-stops
		if calls != 1 || len(stops) > 0 || report.Err() != nil {
			t.Errorf("%d calls, %d stops:\n%v", calls, 1+len(stops), report)
		}
	})
	t.Run("start failed", func(t *testing.T) {
		calls, report := run(func(context.Context) (*http.Server, error) { return nil, errBoom }, plainly)
		if calls != 1 || len(report.Failures) != 1 || !errors.Is(report.Err(), errBoom) {
			t.Errorf("%d calls:\n%v", calls, report)
		}
	})
	t.Run("start replaced", func(t *testing.T) {
		srv, served := &http.Server{Addr: "not an address"}, make(chan error, 1)
		l := listen(t)
		calls, report := run(func(context.Context) (*http.Server, error) { return srv, nil },
			replacing(func() error { go func() { served <- srv.Serve(l) }(); return nil }))
		if err := <-served; calls != 1 || report.Err() != nil || !errors.Is(err, http.ErrServerClosed) {
			t.Errorf("%d calls, Serve returned %v:\n%v", calls, err, report)
		}
	})
	t.Run("start replaced, and nil", func(t *testing.T) {
		calls, report := run(func(context.Context) (*http.Server, error) { return nil, nil }, replacing(func() error { return nil }))
		if calls != 1 || len(report.Failures) != 1 || !strings.Contains(fmt.Sprint(report.Err()), "got nil") {
			t.Errorf("%d calls:\n%v", calls, report)
		}
	})
	t.Run("replaced start failed", func(t *testing.T) {
		if calls, _ := run(fine, replacing(func() error { return errBoom })); calls != 0 {
			t.Errorf("%d calls", calls)
		}
	})
	t.Run("dependency failed", func(t *testing.T) {
		calls, _ := run(fine, func(app *lifecycle.App, s *httpserver.Server) {
			db := lifecycle.Open(app, "db", func(context.Context) (int, error) { return 0, errBoom }, nil)
			lifecycle.Add(app, "web", s, lifecycle.After(db))
		})
		if calls != 0 {
			t.Errorf("%d calls", calls)
		}
	})
}

func TestStartErrors(t *testing.T) {
	closed := &http.Server{Addr: "127.0.0.1:0"}
	testkit.Must(t, closed.Close())
	for want, server := range map[string]*httpserver.Server{
		"got nil":             httpserver.New(nil),
		"no server to run":    httpserver.Build(nil),
		"no address":          httpserver.New(&http.Server{Addr: "  "}),
		"missing port":        httpserver.New(&http.Server{Addr: "8080"}),
		"bind":                httpserver.New(&http.Server{}, httpserver.Address(listen(t).Addr().String())),
		"has no certificate":  httpserver.New(&http.Server{Addr: "127.0.0.1:0", TLSConfig: &tls.Config{}}),
		"Server closed":       httpserver.New(closed),
		"adopted server take": httpserver.Adopt(&http.Server{}, httpserver.Address(":0")),
	} {
		app := newApp()
		lifecycle.Add(app, "web", server)
		if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), want) || server.Addr() != nil {
			t.Errorf("Start: %v, bound to %v; want %q", err, server.Addr(), want)
		}
	}
	server := httpserver.New(&http.Server{Addr: "127.0.0.1:0"})
	if err := server.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "lifecycle.App") {
		t.Errorf("Start outside an app: %v", err)
	}
	if err := server.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "started before") {
		t.Errorf("second Start: %v", err)
	}
}

func TestDependantsSeeTheBoundAddress(t *testing.T) {
	app := newApp()
	web := lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: " 127.0.0.1:0\n", Handler: hello}, nil))
	var addr net.Addr
	lifecycle.Open(app, "client", func(ctx context.Context) (int, error) { addr = web.Get(ctx).Addr(); return 0, nil }, nil, lifecycle.After(web))
	testkit.Must(t, app.Start(t.Context()))
	defer app.Shutdown()
	dial(t, "tcp", addr.String(), nil).send(get).want("hello", false)
}

func TestDeadListenerStopsTheApp(t *testing.T) {
	l := listen(t)
	s := start(t, httpserver.New(&http.Server{}, httpserver.Listener(l)))
	testkit.Must(t, l.Close())
	<-s.app.Stopping().Done()
	if report := s.Stop(); report.Reason != "failure" || !errors.Is(report.Err(), net.ErrClosed) {
		t.Errorf("%v", report)
	}
}

func TestAdopt(t *testing.T) {
	for name, grace := range map[string]time.Duration{"drained": time.Minute, "cut": 0} {
		t.Run(name, func(t *testing.T) {
			l, entered, finish := listen(t), make(chan struct{}), make(chan struct{})
			srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				close(entered)
				select {
				case <-finish:
					hello(w, r)
				case <-r.Context().Done():
				}
			})}
			go func() { _ = srv.Serve(l) }()
			s := start(t, httpserver.Adopt(srv), lifecycle.GracePeriod(grace))
			c := dial(t, "tcp", l.Addr().String(), nil).send(get)
			<-entered
			if srv.ConnState != nil || srv.BaseContext != nil {
				t.Error("the server was changed")
			}
			s.beginDrain()
			if grace > 0 {
				close(finish)
				c.header()
			}
			if report := s.Stop(); report.Forced != (grace == 0) {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestAdoptedServerStopsEvenIfNothingStarts(t *testing.T) {
	srv, l, served := &http.Server{}, listen(t), make(chan error, 1)
	go func() { served <- srv.Serve(l) }()
	app := newApp(lifecycle.GracePeriod(-1))
	lifecycle.Add(app, "web", httpserver.Adopt(srv))
	if err := app.Start(t.Context()); err == nil || !errors.Is(<-served, http.ErrServerClosed) {
		t.Errorf("Start: %v", err)
	}
}
