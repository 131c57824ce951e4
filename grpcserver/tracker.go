package grpcserver

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"runtime"
	"sync/atomic"

	"google.golang.org/grpc"
)

// NewServer takes the place of [grpc.NewServer], and has the same options. It makes a server whose
// calls the drain can follow, which grpc-go allows only as a server is made.
//
// A handler or chained interceptor that panics fails its own call with INTERNAL, its stack is logged,
// and the server goes on, as in net/http. Prefer [grpc.ChainUnaryInterceptor] and
// [grpc.ChainStreamInterceptor] to the forms without Chain, which grpc-go runs ahead of this package's
// own. A call that is stuck in one of those is named without its stack, a panic in one is not
// recovered, and one that recovers panics itself sees only the INTERNAL.
//
// When a call is cut, [context.Cause] of the context that its handler was given is lifecycle.ErrCut.
// Contexts derived from it with a timeout or a cancel function report only [context.Canceled].
func NewServer(opts ...grpc.ServerOption) *grpc.Server { return new(Tracker).NewServer(opts...) }

// A Tracker follows the calls of one server. Most programs call [NewServer] and never see one. It is
// for a framework that makes the server itself, and takes [Tracker.ServerOptions]. The zero value is
// ready to use.
type Tracker struct {
	installed atomic.Bool
	target    atomic.Pointer[calls]
	health    atomic.Pointer[healthService]
}

func (t *Tracker) apply(s *Server) {
	if t != nil {
		s.tracker = t
	}
}

// NewServer is [grpc.NewServer] with the options of [Tracker.ServerOptions].
func (t *Tracker) NewServer(opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(t.ServerOptions(opts...)...)
}

// ServerOptions returns the tracker's stats handler and interceptors followed by opts. A server that
// is made with them is the same as one from [NewServer].
func (t *Tracker) ServerOptions(opts ...grpc.ServerOption) []grpc.ServerOption {
	t.installed.Store(true)
	return append([]grpc.ServerOption{
		grpc.StatsHandler((*statsHandler)(t)), grpc.ChainUnaryInterceptor(t.interceptUnary), grpc.ChainStreamInterceptor(t.interceptStream),
	}, opts...)
}

var errNotFollowed = errors.New("the drain cannot follow this gRPC server: make it with grpcserver.NewServer(opts...) in place of " +
	"grpc.NewServer(opts...), or give the framework that makes it new(grpcserver.Tracker).ServerOptions()")

// trackerOf returns the tracker that srv was made with.
func (s *Server) trackerOf(srv server) (*Tracker, error) {
	if direct, ok := srv.(*grpc.Server); ok {
		return askForTracker(direct)
	}
	if !s.tracker.installed.Load() {
		return nil, errors.New("the drain cannot follow this gRPC server: make it with the ServerOptions of the Tracker that BuildCustom gives")
	}
	return s.tracker, nil
}

// askForTracker opens a connection to srv in memory, whose context asks the stats handler to name
// itself. A server shows none of its options, and a service registered as a marker would be listed by
// reflection. The request has no method, so no handler or interceptor runs.
func askForTracker(srv *grpc.Server) (*Tracker, error) {
	q := &inquiry{header: make(http.Header)}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), inquiryKey{}, q))
	defer cancel()
	request := &http.Request{
		Method: http.MethodPost, ProtoMajor: 2, URL: new(url.URL), Body: http.NoBody,
		Header: http.Header{"Content-Type": {"application/grpc"}},
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		srv.ServeHTTP(q, request.WithContext(ctx))
	}()
	<-done
	switch {
	case q.tracker != nil:
		return q.tracker, nil
	case len(q.header) == 0: // Any server that has not been stopped answers.
		return nil, grpc.ErrServerStopped
	}
	return nil, errNotFollowed
}

// An inquiry is the response to the request of askForTracker.
type inquiry struct {
	header  http.Header
	tracker *Tracker
}

type inquiryKey struct{}

func (q *inquiry) Header() http.Header       { return q.header }
func (*inquiry) Write(p []byte) (int, error) { return len(p), nil }
func (*inquiry) WriteHeader(int)             {}
func (*inquiry) Flush()                      {}

// answer ends the inquiry's goroutine, so that the program's own stats handlers count no connection.
func (q *inquiry) answer(t *Tracker) {
	q.tracker = t
	runtime.Goexit()
}
