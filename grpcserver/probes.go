package grpcserver

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/lifecycle"
)

const readyService = "lastcall.Health"

// registerReadyMethod registers a stream, which on the wire is a unary call whose request need not come.
func registerReadyMethod(srv server, app *lifecycle.App) {
	ready := func(_ any, stream grpc.ServerStream) error {
		if !app.Snapshot().Ready {
			return status.Error(codes.Unavailable, "not ready")
		}
		return stream.SendMsg(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING})
	}
	srv.RegisterService(&grpc.ServiceDesc{
		ServiceName: readyService, HandlerType: (*healthpb.HealthServer)(nil),
		Streams: []grpc.StreamDesc{{StreamName: "Ready", Handler: ready, ClientStreams: true}},
	}, new(healthService))
}

func isHealth(method string) bool {
	switch method {
	case healthpb.Health_Check_FullMethodName, healthpb.Health_List_FullMethodName, healthpb.Health_Watch_FullMethodName, "/" + readyService + "/Ready":
		return true
	}
	return false
}

// ExceptHealth returns options that chain the given interceptors, either of which may be nil, for
// every call but those to the health service and [ReadyMethod]. Use it for authentication, which
// probes cannot pass.
//
//	srv := grpcserver.NewServer(grpcserver.ExceptHealth(authUnary, authStream)...)
func ExceptHealth(unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if unary == nil || isHealth(info.FullMethod) {
				return next(ctx, req)
			}
			return unary(ctx, req, info, next)
		}),
		grpc.ChainStreamInterceptor(func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			registered := srv != nil // Any other call is for the server's UnknownServiceHandler.
			if stream == nil || registered && isHealth(info.FullMethod) {
				return next(srv, ss)
			}
			return stream(srv, ss, info, next)
		}),
	}
}
