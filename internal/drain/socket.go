package drain

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/sockets"
)

// A socket is what a server listens on, wherever it came from.
type socket struct {
	sockets.Socket
	name     string
	exchange sockets.Exchange // It is nil without upgrades.
	accept   <-chan struct{}  // If it is not nil, accepting waits for it.
	trunk    *running         // This is the multiplexer that feeds the socket, if there is one.
	file     fs.FileInfo      // This is a Unix socket's file, as it was at the start.
}

func (c *Config) listen(ctx context.Context, name string) (*socket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err // The start was cancelled while the server was being made.
	}
	s := &socket{name: name, exchange: sockets.ExchangeOf(ctx)}
	var err error
	switch {
	case c.Trunk != nil:
		s.trunk = c.Trunk.running.Load()
		if s.trunk != nil {
			s.Listener, s.exchange = c.Branch(), nil
		}
		if s.Listener == nil {
			err = call.Final(errors.New("the option Behind has no listener: name its server in lifecycle.After"))
		}
	case c.Listener != nil:
		s.Listener, s.Owned = c.Listener, c.Exclusive
	case sockets.FreePorts(ctx):
		s.Socket, err = c.bind(ctx, "127.0.0.1:0")
	default:
		if s.exchange != nil {
			s.Socket, s.accept, err = s.exchange.Inherit(name, c.Address)
		}
		for s.Listener == nil && err == nil {
			s.Socket, err = c.bind(ctx, c.Address)
			if s.exchange != nil && errors.Is(err, syscall.EADDRINUSE) {
				err = s.exchange.InUse(ctx, name, c.Address, err)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if path := s.path(); path != "" {
		s.file, _ = os.Lstat(path) // A file that is not there is not removed.
		if c.Mode != nil && s.Owned {
			if err := os.Chmod(path, *c.Mode); err != nil {
				s.close()
				return nil, err
			}
		}
	}
	return s, nil
}

func (c *Config) bind(ctx context.Context, address string) (sockets.Socket, error) {
	network, where := "tcp", address
	if scheme, path, ok := strings.Cut(address, ":"); ok && strings.EqualFold(scheme, "unix") {
		network, where = "unix", strings.TrimPrefix(strings.TrimSpace(path), "//")
	}
	if where == "" {
		return sockets.Socket{}, call.Final(errors.New(`no address to listen on: want one such as ":8080" or "unix:/run/app.sock"`))
	}
	var binder net.ListenConfig
	if c.Binder != nil {
		binder = *c.Binder
	}
	binder.SetMultipathTCP(binder.MultipathTCP() && c.Binder != nil) // Multipath tells less about its connections.
	if network == "unix" && c.Mode != nil {
		binder = withMode(binder, *c.Mode)
	}
	l, err := binder.Listen(ctx, network, where)
	if network == "unix" && errors.Is(err, syscall.EADDRINUSE) && isStale(where) && os.Remove(where) == nil {
		l, err = binder.Listen(ctx, network, where)
	}
	return sockets.Socket{Listener: l, Address: address, Owned: true}, err
}

// withMode returns a binder whose socket file never has more than the given permissions. The umask may
// leave it with fewer, so it needs a chmod too.
func withMode(binder net.ListenConfig, mode fs.FileMode) net.ListenConfig {
	control := binder.Control
	binder.Control = func(network, address string, raw syscall.RawConn) error {
		if err := kernel.LimitMode(raw, mode); err != nil || control == nil {
			return err
		}
		return control(network, address, raw)
	}
	return binder
}

// isStale reports whether path is a socket file that nothing listens on.
func isStale(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		_ = c.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (s *socket) offer() {
	if s.exchange != nil {
		s.exchange.Offer(s.name, s.Socket)
	}
}

func (s *socket) shared() bool { return s.exchange != nil && s.exchange.Shared(s.name) }

// ours reports whether the drain may do things that every holder of the socket would feel.
func (s *socket) ours() bool { return s.Owned && !s.shared() }

// path returns the file of a Unix socket, if it has one.
func (s *socket) path() string {
	if l, ok := s.Listener.(*net.UnixListener); ok && !strings.HasPrefix(l.Addr().String(), "@") {
		return l.Addr().String()
	}
	return ""
}

// unlink removes a Unix socket's file, unless another process needs it or has replaced it.
func (s *socket) unlink() {
	path := s.path()
	if path == "" {
		return
	}
	now, err := os.Lstat(path)
	same := err == nil && s.file != nil && os.SameFile(now, s.file)
	if s.Owned || !same || s.shared() { // Otherwise it is for whoever made the listener to say.
		s.Listener.(*net.UnixListener).SetUnlinkOnClose(false)
	}
	if same && s.ours() {
		_ = os.Remove(path)
	}
}

func (s *socket) close() {
	s.unlink()
	_ = s.Listener.Close()
}

// standard reports whether Close is known to return and to end Accept.
func (s *socket) standard() bool {
	switch s.Listener.(type) {
	case *net.TCPListener, *net.UnixListener:
		return true
	}
	return false
}
