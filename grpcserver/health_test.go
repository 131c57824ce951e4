package grpcserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

const (
	serviceName = "grpc.testing.TestService"
	serving     = healthpb.HealthCheckResponse_SERVING
	notServing  = healthpb.HealthCheckResponse_NOT_SERVING
)

type servingStatus = healthpb.HealthCheckResponse_ServingStatus

func wantHealth(t *testing.T, client healthpb.HealthClient, want map[string]servingStatus) {
	t.Helper()
	list, err := client.List(t.Context(), &healthpb.HealthListRequest{})
	testkit.Must(t, err)
	for name, status := range want {
		resp, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: name})
		if listed := list.GetStatuses()[name].GetStatus(); resp.GetStatus() != status || listed != status {
			t.Errorf("%q: Check %v (%v), List %v; want %v", name, resp.GetStatus(), err, listed, status)
		}
	}
}

// watch returns a function that checks the next message of a Watch.
func watch(t *testing.T, client healthpb.HealthClient, name string) (next func(servingStatus), wantEnd func()) {
	stream, err := client.Watch(t.Context(), &healthpb.HealthCheckRequest{Service: name})
	testkit.Must(t, err)
	next = func(want servingStatus) {
		t.Helper()
		if resp, err := stream.Recv(); err != nil || resp.GetStatus() != want {
			t.Fatalf("Watch(%q) gave %v, %v; want %v", name, resp.GetStatus(), err, want)
		}
	}
	return next, func() {
		t.Helper()
		if resp, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			t.Errorf("Watch(%q) gave %v, %v; want UNAVAILABLE", name, resp, err)
		}
	}
}

func TestHealthFollowsTheApp(t *testing.T) {
	onePort := httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		h, err := grpcserver.Handler(ctx, newService().on(grpcserver.NewServer()), http.NotFoundHandler())
		srv := &http.Server{Handler: h, Protocols: new(http.Protocols)}
		srv.Protocols.SetUnencryptedHTTP2(true)
		return srv, err
	})
	withOwn, own := serverWithOwnHealth(grpc.ChainStreamInterceptor(grpcserver.EndAtDrain()))
	own.SetServingStatus(serviceName, serving)
	for name, server := range map[string]lifecycle.Server{
		"ours": grpcserver.Build(newService().build()), "grpc-go's": grpcserver.New(withOwn), "one port": onePort,
	} {
		t.Run(name, func(t *testing.T) {
			app := newApp()
			lifecycle.Add(app, "grpc", server)
			h := lifecycletest.New(t, app)
			h.HoldAt(lifecycle.PhaseStartup)
			client := healthpb.NewHealthClient(dial(t, h.Addr("grpc")))
			all := func(s servingStatus) map[string]servingStatus {
				return map[string]servingStatus{"": s, "readiness": s, serviceName: s, "liveness": serving}
			}
			wantHealth(t, client, all(notServing))
			if _, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "nope"}); status.Code(err) != codes.NotFound {
				t.Errorf("Check of an unknown name: %v", err)
			}
			whole, wholeEnds := watch(t, client, "")
			live, liveEnds := watch(t, client, "liveness")
			unknown, unknownEnds := watch(t, client, "nope")
			whole(notServing)
			live(serving)
			unknown(healthpb.HealthCheckResponse_SERVICE_UNKNOWN)

			h.AwaitReady()
			wantHealth(t, client, all(serving))
			whole(serving)
			h.HoldAt(lifecycle.PhasePreStop)
			wantHealth(t, client, all(notServing))
			whole(notServing)
			wantClean(t, h.Stop())
			wholeEnds()
			liveEnds()
			unknownEnds()
		})
	}
}

func serverWithOwnHealth(opts ...grpc.ServerOption) (*grpc.Server, *grpchealth.Server) {
	srv, own := grpcserver.NewServer(opts...), grpchealth.NewServer()
	healthpb.RegisterHealthServer(srv, own)
	return srv, own
}

func TestOwnHealthServiceKeepsItsNamesAndStates(t *testing.T) {
	srv, own := serverWithOwnHealth()
	own.SetServingStatus("search", notServing)
	own.SetServingStatus("liveness", notServing)
	_, h := start(t, grpcserver.New(srv))
	client := healthpb.NewHealthClient(dial(t, h.Addr("grpc")))
	wantHealth(t, client, map[string]servingStatus{"": serving, "search": notServing, "liveness": notServing})
	next, wantEnd := watch(t, client, "search")
	next(notServing)
	own.SetServingStatus("search", serving)
	next(serving)
	wantClean(t, h.Stop())
	next(notServing)
	wantEnd()
}

func TestWatchHearsTheFlipWithNoDelay(t *testing.T) {
	_, h := start(t, grpcserver.Build(newService().build()))
	next, wantEnd := watch(t, healthpb.NewHealthClient(dial(t, h.Addr("grpc"))), "")
	next(serving)
	wantClean(t, h.Stop())
	next(notServing)
	wantEnd()
}

func TestServiceFollowsItsOwnParts(t *testing.T) {
	app := newApp()
	nothing := func(context.Context) error { return nil }
	db, index := app.OnClose("db", nothing), app.OnClose("index", nothing, lifecycle.Optional())
	lifecycle.Add(app, "grpc", grpcserver.Build(newService().build(), grpcserver.ServiceHealth(" "+serviceName, index)))
	h := lifecycletest.Start(t, app)
	client := healthpb.NewHealthClient(dial(t, h.Addr("grpc")))
	next, _ := watch(t, client, serviceName)
	next(serving)

	index.SetHealth(errors.New("down"))
	next(notServing)
	wantHealth(t, client, map[string]servingStatus{"": serving, serviceName: notServing})
	db.SetHealth(errors.New("down"))
	index.SetHealth(nil)
	next(serving)
	wantHealth(t, client, map[string]servingStatus{"": notServing, serviceName: serving, "liveness": serving})
	app.Stop(nil)
	next(notServing)
}

func TestListIsLimited(t *testing.T) {
	var opts []grpcserver.Option
	for i := range 100 {
		opts = append(opts, grpcserver.ServiceHealth(fmt.Sprint("s", i)))
	}
	_, h := start(t, grpcserver.Build(newService().build(), opts...))
	_, err := healthpb.NewHealthClient(dial(t, h.Addr("grpc"))).List(t.Context(), &healthpb.HealthListRequest{})
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("List: %v", err)
	}
}
