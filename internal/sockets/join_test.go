package sockets_test

import (
	"errors"
	"net"
	"testing"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/internal/sockets"
)

func TestJoinAcceptsFromEach(t *testing.T) {
	defer goleak.VerifyNone(t)
	var all []net.Listener
	for range 3 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, l)
	}
	joined := sockets.Join(all...)
	if len(sockets.Split(joined)) != 3 || joined.Addr() != all[0].Addr() {
		t.Errorf("it has the address %v, and splits into %v", joined.Addr(), sockets.Split(joined))
	}
	for _, l := range append(all, all...) {
		client, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		server, err := joined.Accept()
		if err != nil || server.RemoteAddr().String() != client.LocalAddr().String() {
			t.Fatalf("accepted %v, %v", server, err)
		}
		_, _ = client.Close(), server.Close()
	}
	closeErr := joined.Close()
	if _, err := joined.Accept(); closeErr != nil || !errors.Is(err, net.ErrClosed) {
		t.Errorf("Close gave %v, and then Accept %v", closeErr, err)
	}
}
