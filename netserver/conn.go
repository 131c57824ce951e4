package netserver

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// A State is what a server says that a connection is doing.
type State uint8

const (
	// StateIdle is waiting for a request, as a connection is at first. The drain holds it for a
	// while and then closes it, unless a request has begun to arrive.
	StateIdle State = iota
	// StateHandshake is exchanging bytes that are no request. The drain closes it if it stalls.
	StateHandshake
	// StateActive is between a request and the end of its response. The drain waits for it.
	StateActive
)

// A Conn is an accepted connection. Most servers need only pass it to [Handle]. Its own
// methods are for adapters whose protocol has handshakes, or many requests at once.
type Conn struct {
	net.Conn // as the listener gave it

	table   *table
	socket  net.Conn    // the TCP or Unix connection inside, or nil if that is hidden
	reading atomic.Bool // the server is blocked in Read, or about to be
	stage   atomic.Uint32

	mu       sync.Mutex
	state    State
	since    time.Duration // when it entered that state, or began to close, on the table's clock
	received uint64        // by the server, in all
	baseline uint64        // of those, before it last turned idle
	handlers int32
	last     *lifecycle.Task // the newest request, while it may have to be named
	queued   uint64

	described bool // the server has said what it is doing
	served    bool // it has carried a request
	kept      bool
	detached  bool
	framed    bool // its peer may say goodbye in a few bytes, as TLS does

	closing *closing // made by the drain, or by a Close during the run
}

// The stages of a connection's end, in order.
const (
	stageOpen    uint32 = iota
	stageRetired        // the drain has half-closed it, and takes no more requests
	stageClosed         // the server has closed it, and its last bytes are on their way
	stageGone
	stageReleased // another Conn stands for it now
)

// A closing is what the drain has found out about a connection.
type closing struct {
	spare         *os.File // a second descriptor, which outlasts the close of a detached or wrapped socket
	wrapperClosed bool

	progress   uint64
	progressAt time.Duration
	probing    atomic.Bool
	probedShut atomic.Bool

	retired  bool
	atRetire uint64 // the kernel's count of bytes received
}

func newConn(t *table, accepted, socket net.Conn) *Conn {
	return &Conn{Conn: accepted, table: t, socket: socket, since: t.now(), framed: accepted != socket && socketOf(accepted) != nil}
}

// Handle runs f as one request on conn, which must be a [Conn] or lead to one through NetConn
// methods, as a *tls.Conn does. The drain waits for f, names it if it is cut, and does not
// close the connection meanwhile. The context belongs to the server's part, and ends at the cut.
//
// Handle returns [lifecycle.ErrStopping], and does not call f, if it is too late for an answer.
// It returns [lifecycle.ErrCut] if f was cut. The connection is then closed or about to be.
func Handle(conn net.Conn, method, path string, f func(context.Context)) error {
	c, wrapped := connOf(conn)
	if c == nil {
		return errors.New("netserver: Handle needs a connection from a netserver.Server")
	}
	t, task := c.table, &lifecycle.Task{Method: method, Path: path}
	ctx := t.host.Prepare(t.base, task)
	c.mu.Lock()
	c.framed = c.framed || wrapped
	c.mu.Unlock()
	if !c.Begin(task) {
		return lifecycle.ErrStopping
	}
	defer c.SetState(StateIdle)
	defer c.End(task)
	if t.stopping.Err() != nil {
		task.NoteArrival("", false)
	}
	if task.Run(func() { f(ctx) }); t.base.Err() != nil {
		c.abort() // Whatever f made of the cut must not reach the client as an answer.
		return lifecycle.ErrCut
	}
	return nil
}

func connOf(conn net.Conn) (_ *Conn, wrapped bool) {
	for {
		switch c := conn.(type) {
		case *Conn:
			return c, wrapped
		case interface{ NetConn() net.Conn }:
			conn, wrapped = c.NetConn(), true
		default:
			return nil, false
		}
	}
}

// SetState says what the connection is doing.
func (c *Conn) SetState(s State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(s)
}

func (c *Conn) enter(s State) {
	c.described, c.framed = true, c.framed || s == StateHandshake
	if s != StateActive && c.last != nil && c.table.stopping.Err() == nil {
		c.last = nil
	}
	if !c.kept && c.stage.Load() == stageOpen && (s != StateActive || c.state != StateActive) {
		now := c.table.now()
		if c.state != StateActive {
			c.table.pauses.note(now, now-c.since)
		}
		c.since, c.baseline = now, c.received
		if s == StateIdle && c.detached {
			c.baseline = inspect(c.socket).consumed()
		}
	}
	c.state = s
}

// Keep says that the connection has a way of its own to end, such as HTTP/2's GOAWAY, so that
// the drain only waits for it. It ends a handshake. From then on, StateActive means that the
// connection counts as cut if it is still open at the deadline.
func (c *Conn) Keep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == StateHandshake {
		c.enter(StateIdle)
	}
	c.described, c.kept = true, true
}

// Begin is [lifecycle.Task.Begin] for a request on this connection. It also reports false if
// the drain has closed the connection. Unless that is kept, its state becomes StateActive.
func (c *Conn) Begin(t *lifecycle.Task) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing != nil && c.closing.retired || !t.Begin() {
		return false
	}
	if !c.kept && c.state != StateActive {
		c.enter(StateActive)
	}
	c.handlers++
	c.served = true
	return true
}

// End is [lifecycle.Task.End] for a task that Begin accepted. Its response may still be unsent.
func (c *Conn) End(t *lifecycle.Task) {
	t.End()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlers--
	stopping := c.table.stopping.Err() != nil
	if stopping || c.state == StateActive {
		c.last = t
	}
	if stopping && c.detached && !c.kept {
		c.holdSocket() // The server may close it as soon as it has answered.
	}
}

// Queued says that the server has n more bytes of responses to write. It is for a server that
// buffers them for flow control: if fewer have been written by the deadline, that is a cut.
func (c *Conn) Queued(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queued += uint64(n)
}

// Detach returns the connection as the listener gave it, for a server that must see its
// concrete type. The drain then learns about it only from the kernel and from the other methods.
// Close should be called once the server has closed it, and may otherwise be noticed late.
func (c *Conn) Detach() net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.detached = true
	return c.Conn
}

// Read is that of the accepted connection, until the drain has closed it.
func (c *Conn) Read(p []byte) (int, error) {
	if c.stage.Load() == stageClosed {
		return 0, net.ErrClosed
	}
	c.reading.Store(true)
	n, err := c.Conn.Read(p)
	c.reading.Store(false)
	if n > 0 {
		c.mu.Lock()
		c.received += uint64(n)
		c.mu.Unlock()
	}
	if stage := c.stage.Load(); stage != stageOpen && stage != stageReleased {
		return 0, c.endOfInput()
	}
	return n, err
}

// endOfInput keeps the server from acting on a request that it could not answer.
func (c *Conn) endOfInput() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing != nil && c.closing.retired {
		return io.EOF
	}
	return &net.OpError{Op: "read", Net: c.table.network, Err: net.ErrClosed}
}

// ReadFrom keeps sendfile and splice.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

// CloseWrite keeps half-close. It returns [errors.ErrUnsupported] if the connection has none.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// CloseRead is like CloseWrite.
func (c *Conn) CloseRead() error {
	if half, ok := c.Conn.(interface{ CloseRead() error }); ok {
		return half.CloseRead()
	}
	return errors.ErrUnsupported
}

// SyscallConn keeps socket options and peer credentials within reach.
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	if s, ok := c.Conn.(syscall.Conn); ok {
		return s.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// NetConn returns the connection as the listener gave it.
func (c *Conn) NetConn() net.Conn { return c.Conn }
