package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// A receiver takes traces over both of OTLP's transports.
type receiver struct {
	collectorpb.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans map[string]*tracepb.Span
}

func (r *receiver) Export(_ context.Context, req *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range req.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				r.spans[span.GetName()] = span
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	export := new(collectorpb.ExportTraceServiceRequest)
	if body, err := io.ReadAll(req.Body); err != nil || proto.Unmarshal(body, export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = r.Export(req.Context(), export)
}

func (r *receiver) span(name string) *tracepb.Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.spans[name]
}

// receive starts a receiver, and returns the variables that point a service at it.
func receive(t *testing.T, protocol string) (*receiver, []string) {
	r := &receiver{spans: make(map[string]*tracepb.Span)}
	srv := httptest.NewUnstartedServer(r)
	if protocol == "grpc" {
		rpc := grpc.NewServer()
		collectorpb.RegisterTraceServiceServer(rpc, r)
		go func() { _ = rpc.Serve(srv.Listener) }()
		t.Cleanup(rpc.Stop)
	} else {
		srv.Start()
		t.Cleanup(srv.Close)
	}
	return r, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + srv.Listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
		"OTEL_METRICS_EXPORTER=none", "LASTCALL_FLUSH_TIMEOUT=30s",
	}
}

func TestBothTracesReachAReceiver(t *testing.T) {
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			r, env := receive(t, protocol)
			s := newService(t, orders, append(env, "LASTCALL_GRACE_PERIOD=500ms")...).start()
			cc := rig.Connect(t.Context(), s.grpc)
			defer cc.Close()
			_ = cc.Invoke(t.Context(), "/orders.v1.Orders/Get", &emptypb.Empty{}, &emptypb.Empty{})
			s.begin("/slow?for=1m&token=hunter2")
			s.stop(1)

			for child, parent := range map[string]string{
				"start db": "startup", "start public": "startup", "pre-stop": "shutdown", "drain": "shutdown", "force": "shutdown",
				"close": "shutdown", "drain public": "drain", "drain grpc": "drain", "force public": "force", "close db": "close",
			} {
				if r.span(parent) == nil || string(r.span(child).GetParentSpanId()) != string(r.span(parent).GetSpanId()) {
					t.Errorf("%q is not a child of %q", child, parent)
				}
			}
			if cut := r.span("force public").String(); !strings.Contains(cut, `"/slow"`) || strings.Contains(cut, "hunter2") {
				t.Errorf("the span must name the path and not the query: %s", cut)
			}
			if id := fmt.Sprintf("%x", r.span("GET /slow").GetTraceId()); !strings.Contains(r.span("force public").String(), `"`+id+`"`) {
				t.Errorf("the cut does not name the request's trace %s", id)
			}
			s.WantText(fmt.Sprintf(" trace_id=%x", r.span("shutdown").GetTraceId()))
			if r.span("shutdown").GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR {
				t.Error("the forced shutdown has no error status")
			}
			// The first is otelhttp's span of the request that was cut, the second otelgrpc's.
			for _, name := range []string{"GET /slow", "orders.v1.Orders/Get"} {
				if r.span(name) == nil {
					t.Errorf("no span %q", name)
				}
			}
		})
	}
}

func TestSuccessorsStartLinksToTheUpgrade(t *testing.T) {
	r, env := receive(t, "grpc")
	pidFile := filepath.Join(t.TempDir(), "pid")
	// Each process exports only as it ends, so the successor's "startup" replaces the first.
	s := newService(t, fixture, append(env, "PID_FILE="+pidFile, "OTEL_BSP_SCHEDULE_DELAY=600000")...).start()
	s.Signal(syscall.SIGUSR2)
	testkit.Eventually(t, "the predecessor's flush", func() bool { return r.span("shutdown") != nil })
	text, err := os.ReadFile(pidFile)
	testkit.Must(t, err)
	successor, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testkit.Must(t, err)
	testkit.Must(t, syscall.Kill(successor, syscall.SIGTERM))
	s.wantExit(0)
	if links := r.span("startup").GetLinks(); len(links) != 1 || string(links[0].GetSpanId()) != string(r.span("upgrade").GetSpanId()) {
		t.Errorf("the start links to %v, and the upgrade is %v", links, r.span("upgrade"))
	}
}

func TestDeadCollectorIsOnlyAWarning(t *testing.T) {
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer deaf.Close()
	s := newService(t, fixture, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+deaf.Addr().String()).start()
	s.stop(0)
	s.WantText("phase=flush")
}
