package drain

import (
	"net"
	"testing"
	"time"
)

// A clearCounter counts how often its deadlines are cleared.
type clearCounter struct {
	net.Conn
	clears int
}

func (c *clearCounter) SetDeadline(time.Time) error        { return nil }
func (c *clearCounter) SetWriteDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *clearCounter) SetReadDeadline(t time.Time) error {
	if t.IsZero() {
		c.clears++
	}
	return nil
}

func TestOnlyADeadlineThatCannotBeSetIsLeftUncleared(t *testing.T) {
	b, later := newBench(t), time.Now().Add(time.Hour)
	for name, test := range map[string]struct {
		between func(*Conn)
		want    int
	}{
		"nothing":              {func(*Conn) {}, 0},
		"a read deadline":      {func(c *Conn) { _ = c.SetReadDeadline(later) }, 1},
		"a write deadline":     {func(c *Conn) { _ = c.SetWriteDeadline(later) }, 1},
		"both":                 {func(c *Conn) { _ = c.SetDeadline(later) }, 2},
		"a hijack":             {(*Conn).Keep, 2},
		"a wrapper":            {func(c *Conn) { c.set(wrapped) }, 2},
		"a look by the drain":  {func(c *Conn) { c.set(examined) }, 2},
		"a hook of the server": {func(c *Conn) { c.word.And(^uint64(secluded)) }, 2},
	} {
		socket := new(clearCounter)
		c := newConn(b.table, socket, socket)
		c.Seclude()
		clearBoth := func() int {
			socket.clears = 0
			b.must(c.SetReadDeadline(time.Time{}))
			b.must(c.SetWriteDeadline(time.Time{}))
			return socket.clears
		}
		first := clearBoth() // The listener may have set them.
		test.between(c)
		if second := clearBoth(); first != 2 || second != test.want {
			t.Errorf("after %s: %d were cleared and then %d, want 2 and then %d", name, first, second, test.want)
		}
	}
}
