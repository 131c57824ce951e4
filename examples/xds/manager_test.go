package main

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	corepb "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerpb "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routepb "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerpb "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmpb "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoverypb "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/xds"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// A manager is a management server that lets any listener serve every method.
type manager struct {
	discoverypb.UnimplementedAggregatedDiscoveryServiceServer
	bootstrap grpc.ServerOption
	answer    chan struct{} // It says nothing until this is closed.
}

func startManager(t *testing.T) *manager {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	m := &manager{answer: make(chan struct{}), bootstrap: xds.BootstrapContentsForTesting(fmt.Appendf(nil, `{
		"xds_servers": [{"server_uri": "passthrough:///%s", "channel_creds": [{"type": "insecure"}]}],
		"node": {"id": "test"},
		"server_listener_resource_name_template": "%%s"
	}`, l.Addr()))}
	srv := grpc.NewServer()
	discoverypb.RegisterAggregatedDiscoveryServiceServer(srv, m)
	go func() { _ = srv.Serve(l) }()
	t.Cleanup(srv.Stop)
	return m
}

func (m *manager) StreamAggregatedResources(stream discoverypb.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	select {
	case <-m.answer:
	case <-stream.Context().Done():
	}
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		if req.GetResponseNonce() != "" { // It acknowledges the answer.
			continue
		}
		resp := &discoverypb.DiscoveryResponse{TypeUrl: req.GetTypeUrl(), VersionInfo: "1", Nonce: "1"}
		for _, name := range req.GetResourceNames() {
			resp.Resources = append(resp.Resources, pack(listenerAt(netip.MustParseAddrPort(name))))
		}
		if err := stream.Send(resp); err != nil {
			return err
		}
	}
}

func listenerAt(addr netip.AddrPort) *listenerpb.Listener {
	everything := &routepb.Route{
		Match:  &routepb.RouteMatch{PathSpecifier: &routepb.RouteMatch_Prefix{Prefix: "/"}},
		Action: &routepb.Route_NonForwardingAction{},
	}
	calls := &hcmpb.HttpConnectionManager{
		RouteSpecifier: &hcmpb.HttpConnectionManager_RouteConfig{RouteConfig: &routepb.RouteConfiguration{
			VirtualHosts: []*routepb.VirtualHost{{Domains: []string{"*"}, Routes: []*routepb.Route{everything}}},
		}},
		HttpFilters: []*hcmpb.HttpFilter{{Name: "router", ConfigType: &hcmpb.HttpFilter_TypedConfig{TypedConfig: pack(&routerpb.Router{})}}},
	}
	return &listenerpb.Listener{
		Name: addr.String(),
		Address: &corepb.Address{Address: &corepb.Address_SocketAddress{SocketAddress: &corepb.SocketAddress{
			Address: addr.Addr().String(), PortSpecifier: &corepb.SocketAddress_PortValue{PortValue: uint32(addr.Port())},
		}}},
		FilterChains: []*listenerpb.FilterChain{{
			Filters: []*listenerpb.Filter{{Name: "calls", ConfigType: &listenerpb.Filter_TypedConfig{TypedConfig: pack(calls)}}},
		}},
	}
}

func pack(m proto.Message) *anypb.Any {
	packed, err := anypb.New(m)
	if err != nil {
		panic(err)
	}
	return packed
}
