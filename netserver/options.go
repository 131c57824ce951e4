package netserver

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"
)

// An Option configures a [Server]. To give one to httpserver or grpcserver, use that
// package's option Net.
type Option struct{ apply func(*config) }

type config struct {
	address   string
	listener  net.Listener
	exclusive bool
	binder    *net.ListenConfig
	mode      *fs.FileMode
	wrappers  []func(net.Listener) net.Listener
	hold      *time.Duration

	trunk  *Server
	branch func() net.Listener

	fault error
}

// Address sets where to listen: "host:port", where port 0 picks a free one, or "unix:" and
// a path. A socket file that nothing listens on is replaced. An empty address changes nothing.
func Address(address string) Option {
	return Option{func(c *config) {
		if address := strings.TrimSpace(address); address != "" {
			c.address = address
		}
	}}
}

// Listener serves on l, in place of any address, and closes it at the drain. Its queue is
// left alone, as the next process may share the socket: if none does, add [Exclusive]. A nil
// listener changes nothing.
func Listener(l net.Listener) Option {
	return Option{func(c *config) {
		if l != nil {
			c.listener = l
		}
	}}
}

// Exclusive says that no other process holds the socket given to [Listener], so that the drain
// may turn clients away and empty its queue, as it does for a socket that it bound. Give the
// listener as [net.Listen] made it, and put any wrapper in [Wrap].
func Exclusive() Option { return Option{func(c *config) { c.exclusive = true }} }

// ListenConfig sets how the [Address] is bound.
func ListenConfig(binder net.ListenConfig) Option {
	return Option{func(c *config) { c.binder = &binder }}
}

// SocketMode sets the permissions of a Unix socket's file. It has no effect on other addresses.
func SocketMode(mode fs.FileMode) Option {
	return Option{func(c *config) {
		if c.mode = &mode; mode != mode.Perm() {
			c.fault = fmt.Errorf("SocketMode(%#o): want permission bits only, such as 0o660", uint32(mode))
		}
	}}
}

// Wrap puts a wrapper, such as for the PROXY protocol, a connection limit or TLS, between
// the socket and the server. The drain still reaches the socket. The last one given is outermost.
func Wrap(wrap func(net.Listener) net.Listener) Option {
	return Option{func(c *config) {
		if wrap != nil {
			c.wrappers = append(c.wrappers, wrap)
		}
	}}
}

// IdleHold fixes how long the drain keeps an idle connection open, in case its client has
// one more request. By default that follows the pauses after which clients have lately come
// back, from 250 ms to about 2 s, plus two round trips. It always ends before the deadline.
func IdleHold(d time.Duration) Option {
	return Option{func(c *config) {
		if c.hold = &d; d < 0 {
			c.fault = fmt.Errorf("IdleHold(%v): want a duration that is not negative", d)
		}
	}}
}

// Behind serves one branch of a port that several servers share through a multiplexer such as
// cmux. Trunk is the server that runs the multiplexer, and must be named in [lifecycle.After].
// The function is called once trunk is accepting, and returns this server's listener.
//
// The first branch to drain closes admission on the whole port, and each goes on accepting
// until trunk has handed over its last connection.
func Behind(trunk *Server, branch func() net.Listener) Option {
	if trunk != nil {
		trunk.multiplexed.Store(true)
	}
	return Option{func(c *config) {
		if c.trunk, c.branch = trunk, branch; trunk == nil || branch == nil {
			c.fault = errors.New("the option Behind needs a server and a function: got nil")
		}
	}}
}
