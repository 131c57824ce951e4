package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	testpb "google.golang.org/grpc/interop/grpc_testing"
)

const (
	orderPath  = "/order"
	streamPath = "/stream"
)

// A service is the handlers of every server under test, for HTTP and gRPC.
type service struct {
	testpb.UnimplementedTestServiceServer
	// untilStop returns a context that ends when streams should.
	untilStop func(context.Context) context.Context
}

// ServeHTTP sleeps for the duration that is its path, unless that is a named one.
func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/":
	case orderPath:
		var o order
		if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(&o)
		return
	case streamPath:
		_ = http.NewResponseController(w).Flush()
		<-s.untilStop(r.Context()).Done()
	default:
		d, _ := time.ParseDuration(r.URL.Path[1:])
		time.Sleep(d)
	}
	_, _ = io.WriteString(w, "ok")
}

// UnaryCall sleeps for ResponseSize milliseconds. A payload is an order, which it sends back.
func (service) UnaryCall(_ context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	time.Sleep(time.Duration(req.GetResponseSize()) * time.Millisecond)
	if req.GetPayload() == nil {
		return &testpb.SimpleResponse{}, nil
	}
	var o order
	if err := json.Unmarshal(req.GetPayload().GetBody(), &o); err != nil {
		return nil, err
	}
	body, err := json.Marshal(&o)
	return &testpb.SimpleResponse{Payload: &testpb.Payload{Body: body}}, err
}

// StreamingOutputCall sends one message, and ends at the stop.
func (s service) StreamingOutputCall(_ *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	if err := stream.Send(&testpb.StreamingOutputCallResponse{}); err != nil {
		return err
	}
	<-s.untilStop(stream.Context()).Done()
	return nil
}

type order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Lines    []line `json:"lines"`
}

type line struct {
	SKU      string  `json:"sku"`
	Name     string  `json:"name"`
	Quantity int     `json:"quantity"`
	Price    float64 `json:"price"`
}

// sampleOrder returns about 1 KB of JSON.
func sampleOrder() []byte {
	o := order{ID: "7d0b1c52-3f6e-4a89-b1d4-52c9e07a6f13", Customer: "someone@example.com"}
	for i := range 12 {
		o.Lines = append(o.Lines, line{fmt.Sprintf("SKU-%06d", i), "A thing of middling size", 1 + i%4, 19.95})
	}
	body, err := json.Marshal(o)
	check(err)
	return body
}
