package main

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
)

// largeBody is more than HTTP/2's first window.
const largeBody = 100 << 10

// shows reports whether the server has the trait, and the signal has come.
func (s *server) shows(trait string) bool { return s.trait == trait && s.stopping.Err() != nil }

func (s *server) hang() {
	s.hanging.Add(1)
	time.Sleep(time.Hour)
}

func (s *server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", s.answer)
	mux.HandleFunc("/slow", s.answerSlowly)
	mux.HandleFunc("/events", s.sendEvents)
	mux.HandleFunc("/socket", s.serveWebSocket)
	mux.HandleFunc("/platform", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, os.Getenv(platformVariable)) })
	mux.HandleFunc("/gossip", gossip)
	mux.HandleFunc("POST /jobs", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" || r.Header.Get("Idempotency-Key") != r.FormValue("id") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.store(r.FormValue("id"))
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("POST /guarded", func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); n != largeBody || r.Header.Get("Authorization") != "Bearer hunter2" || r.Host != "127.0.0.1" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = w.Write(make([]byte, largeBody))
	})
	return mux
}

func (s *server) answer(w http.ResponseWriter, _ *http.Request) {
	switch {
	case s.trait == "only 401":
		w.WriteHeader(http.StatusUnauthorized)
	case s.shows("404"):
		w.WriteHeader(http.StatusNotFound)
	case s.shows("204"):
		w.WriteHeader(http.StatusNoContent)
	case s.shows("503"):
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	case s.shows("empty"):
		return
	case s.shows("other text"):
		_, _ = io.WriteString(w, "sorry")
		return
	case s.shows("short body"):
		w.Header().Set("Content-Length", "100")
	case s.shows("exits over handlers"):
		s.hang()
	case s.shows("stops accepting"), s.shows("needs every connection closed"), s.trait == "keeps no connection":
		w.Header().Set("Connection", "close")
	}
	_, _ = io.WriteString(w, "all is well")
}

func (s *server) answerSlowly(w http.ResponseWriter, r *http.Request) {
	d, _ := time.ParseDuration(r.FormValue("for"))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if s.trait == "cuts late" { // A handler that was half done at the signal finishes in time.
		defer context.AfterFunc(s.stopping, func() { time.AfterFunc(d*3/5, cancel) })()
	}
	select {
	case <-time.After(d):
		_, _ = io.WriteString(w, "done")
	case <-ctx.Done():
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// streamEnds returns a channel that is closed when a stream is to end, which is never unless the trait says so.
func (s *server) streamEnds() <-chan struct{} {
	if strings.HasPrefix(s.trait, "ends streams") {
		return s.stopping.Done()
	}
	return nil
}

func (s *server) sendEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", r.FormValue("type"))
	_, _ = io.WriteString(w, "data: hello\n\n")
	_ = http.NewResponseController(w).Flush()
	select {
	case <-s.streamEnds():
	case <-r.Context().Done():
	}
	if s.trait == "ends streams badly" {
		panic(http.ErrAbortHandler)
	}
}

// serveWebSocket sends a ping and a long message, and says goodbye only to a client that answered the ping.
func (s *server) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "websocket" {
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	const ping, longText, goingAway, internalError = "\x89\x00", "\x81\x7e\x01\x00", "\x88\x02\x03\xe9", "\x88\x02\x03\xf3"
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n"+ping+longText+strings.Repeat("x", 256))
	pong := make([]byte, 6)
	if _, err := io.ReadFull(conn, pong); err != nil || pong[0] != 0x8a {
		return
	}
	<-s.streamEnds()
	goodbye := goingAway
	if s.trait == "ends streams badly" {
		goodbye = internalError
	}
	_, _ = io.WriteString(conn, goodbye)
	_, _ = conn.Read(pong)
}

// gossip logs each value of the request by itself, in several forms, and fails.
func gossip(w http.ResponseWriter, r *http.Request) {
	var body struct{ Card struct{ Holder string } }
	_ = json.NewDecoder(r.Body).Decode(&body)
	_, password, _ := r.BasicAuth()
	cookie, _ := r.Cookie("session")
	for _, value := range []string{password, r.FormValue("key"), cookie.Value, body.Card.Holder} {
		asJSON, _ := json.Marshal(value)
		log.Printf("saw %s %+q %s %s %s", value, value, asJSON, url.QueryEscape(value), html.EscapeString(value))
	}
	w.WriteHeader(http.StatusInternalServerError)
}

// store writes down a piece of work, in the file that JOBS names.
func (s *server) store(id string) {
	if s.shows("drops work") {
		return
	}
	f, err := os.OpenFile(os.Getenv("JOBS"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return
	}
	_, _ = fmt.Fprintln(f, id)
	_ = f.Close()
}

func (s *server) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if s.shows("exits over handlers") {
		s.hang()
	}
	return handle(ctx, req)
}

func (s *server) register(calls *grpc.Server) {
	testpb.RegisterTestServiceServer(calls, testService{server: s})
	switch s.trait {
	case "no health", "ends streams, no reflection":
	case "old reflection":
		reflectionpb.RegisterServerReflectionServer(calls, reflection.NewServer(reflection.ServerOptions{Services: calls}))
	default:
		reflection.Register(calls)
	}
}

type testService struct {
	testpb.UnimplementedTestServiceServer
	*server
}

// UnaryCall takes the message of the request's status for a piece of work, and answers with its code.
func (s testService) UnaryCall(_ context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	if s.shows("503") {
		return nil, status.Error(codes.Unavailable, "going away")
	}
	s.store(req.GetResponseStatus().GetMessage())
	return &testpb.SimpleResponse{Username: "all is well"}, status.Error(codes.Code(req.GetResponseStatus().GetCode()), "as asked")
}

func (s testService) StreamingOutputCall(_ *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	_ = stream.Send(new(testpb.StreamingOutputCallResponse))
	return s.holdStream(stream.Context())
}

// FullDuplexCall sends nothing, and ends if the client closes its side.
func (s testService) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	go func() {
		defer cancel()
		for {
			if _, err := stream.Recv(); err != nil {
				return
			}
		}
	}()
	return s.holdStream(ctx)
}

func (s testService) holdStream(ctx context.Context) error {
	select {
	case <-s.streamEnds():
	case <-ctx.Done():
		return nil
	}
	if s.trait == "ends streams badly" {
		return status.Error(codes.Internal, "the pool is closed")
	}
	return status.Error(codes.Unavailable, "going away")
}
