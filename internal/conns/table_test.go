package conns

import (
	"net"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestClosedBareConnectionsDoNotPileUp(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	table := NewTable[struct{}]()
	for i := range 500 {
		client, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		accepted, err := l.Accept()
		if err != nil {
			t.Fatal(err)
		}
		table.Watch(accepted, i)
		if _ = client.Close(); i == 0 {
			defer accepted.Close()
		} else {
			_ = accepted.Close()
		}
	}
	if len(table.open) > 100 || table.Find(0) == nil || table.Find(1) != nil {
		t.Errorf("%d in the table; the open one: %v; a closed one: %v", len(table.open), table.Find(0), table.Find(1))
	}
}
