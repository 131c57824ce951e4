package rig

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// readLag makes a client that wakes send what it was about to before it reads what
// came meanwhile. That is the worse order, and otherwise a matter of chance.
const readLag = 50 * time.Millisecond

// A Stall makes clients stand still, as a long garbage collection does. Their kernel
// goes on acknowledging what arrives.
type Stall struct {
	until    atomic.Pointer[time.Time]
	received atomic.Int64
}

// Wrap returns a dialer whose connections obey the stall.
func (s *Stall) Wrap(dial Dialer) Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		c, err := dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		return stallingConn{c, s}, nil
	}
}

// For holds up every read and write from now until d has passed. It returns at once.
func (s *Stall) For(d time.Duration) { s.until.Store(new(time.Now().Add(d))) }

// Received returns how many bytes the clients have read, to time a stall by.
func (s *Stall) Received() int64 { return s.received.Load() }

func (s *Stall) wait(extra time.Duration) {
	if until := s.until.Load(); until != nil {
		time.Sleep(time.Until(*until) + extra)
	}
}

type stallingConn struct {
	net.Conn
	stall *Stall
}

func (c stallingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.stall.wait(readLag) // It comes second because a read is usually under way when a stall begins.
	c.stall.received.Add(int64(n))
	return n, err
}

func (c stallingConn) Write(b []byte) (int, error) {
	c.stall.wait(0)
	return c.Conn.Write(b)
}

func (c stallingConn) NetConn() net.Conn { return c.Conn }
