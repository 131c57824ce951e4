package main

import (
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestBothProtocolsShareThePortAndTheDrain(t *testing.T) {
	h := lifecycletest.Start(t, newApp())
	resp, err := http.Get("http://" + h.Addr("web") + "/readyz")
	if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("readiness: %v, %v", resp, err)
	}
	cc, err := grpc.NewClient(h.Addr("web"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer cc.Close()
	stream, err := reflectionpb.NewServerReflectionClient(cc).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
	if _, err := stream.Recv(); err != nil {
		t.Fatal(err)
	}
	report := h.Stop() // The handler is blocked in Recv.
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable || report.Err() != nil {
		t.Errorf("the stream ended with %v:\n%v", err, report)
	}
}
