package demo

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"
)

// Handler answers with the query of the parameter "word".
func Handler(p *Pool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, err := p.Query(r.Context(), r.FormValue("word"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, answer)
	})
}

// Register adds grpc.testing.TestService, whose UnaryCall answers with the query of its payload.
func Register(srv grpc.ServiceRegistrar, p *Pool) {
	testpb.RegisterTestServiceServer(srv, service{pool: p})
}

type service struct {
	testpb.UnimplementedTestServiceServer
	pool *Pool
}

func (s service) UnaryCall(ctx context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	answer, err := s.pool.Query(ctx, string(req.GetPayload().GetBody()))
	return &testpb.SimpleResponse{Payload: &testpb.Payload{Body: []byte(answer)}}, err
}
