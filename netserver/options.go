package netserver

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/lastcall/lastcall/internal/drain"
)

// An Option configures a [Server]. To give one to httpserver or grpcserver, use that
// package's option Net.
type Option drain.Option

func option(apply func(*drain.Config)) Option { return Option(drain.NewOption(apply)) }

// Address sets where to listen: "host:port", where port 0 picks a free one, or "unix:" and
// a path. A socket file that nothing listens on is replaced. An empty address changes nothing.
func Address(address string) Option {
	return option(func(c *drain.Config) {
		if address := strings.TrimSpace(address); address != "" {
			c.Address = address
		}
	})
}

// Listener serves on l, in place of any address, and closes it at the drain. The clients in its
// queue are served first. New ones are not turned away, since another process may hold the socket
// too: see [Exclusive]. A nil listener changes nothing.
func Listener(l net.Listener) Option {
	return option(func(c *drain.Config) {
		if l != nil {
			c.Listener = l
		}
	})
}

// Exclusive says that no other process holds the socket given to [Listener], so that the drain
// may turn new clients away, as it does on a socket that it bound. Otherwise one that connects in
// the instant of the close is reset. Give the listener as [net.Listen] made it, and put any
// wrapper in [Wrap].
func Exclusive() Option { return option(func(c *drain.Config) { c.Exclusive = true }) }

// ListenConfig sets how the [Address] is bound.
func ListenConfig(binder net.ListenConfig) Option {
	return option(func(c *drain.Config) { c.Binder = &binder })
}

// SocketMode sets the permissions of a Unix socket's file. It has no effect on other addresses.
func SocketMode(mode fs.FileMode) Option {
	return option(func(c *drain.Config) {
		c.Mode = &mode
		if mode != mode.Perm() {
			c.Fault = fmt.Errorf("SocketMode(%#o): want permission bits only, such as 0o660", uint32(mode))
		}
	})
}

// Wrap puts a wrapper, such as for the PROXY protocol, a connection limit or TLS, between
// the socket and the server. The drain still reaches the socket. The last one given is outermost.
func Wrap(wrap func(net.Listener) net.Listener) Option {
	return option(func(c *drain.Config) {
		if wrap != nil {
			c.Wrappers = append(c.Wrappers, wrap)
		}
	})
}

// IdleHold fixes how long the drain keeps an idle connection open, in case its client has
// one more request. By default that follows the pauses after which clients have lately come
// back, from 250 ms to about 2 s, plus two round trips. It always ends before the deadline.
func IdleHold(d time.Duration) Option {
	return option(func(c *drain.Config) {
		c.Hold = &d
		if d < 0 {
			c.Fault = fmt.Errorf("IdleHold(%v): want a duration that is not negative", d)
		}
	})
}

// Behind serves one branch of a port that several servers share through a multiplexer such as
// cmux. Trunk is the server that runs the multiplexer, and must be named in [lifecycle.After].
// The function is called once trunk is accepting, and returns this server's listener.
//
// The first branch to drain closes admission on the whole port, and each goes on accepting
// until trunk has handed over its last connection.
func Behind(trunk *Server, branch func() net.Listener) Option {
	if trunk != nil {
		trunk.inner.ExpectBranches()
	}
	return option(func(c *drain.Config) {
		if trunk == nil || branch == nil {
			c.Fault = errors.New("the option Behind needs a server and a function: got nil")
			return
		}
		c.Trunk, c.Branch = trunk.inner, branch
	})
}
