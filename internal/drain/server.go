// Package drain binds a server's socket, keeps one record for each of its connections, and ends them
// without dropping a request. Packages netserver, httpserver and grpcserver are built on it. The rules
// are in package verdict and the system calls in package kernel.
package drain

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
)

// A Service is what a [Server] runs. Package netserver's Service documents the functions.
type Service struct {
	// Serve accepts from l, whose connections are each a *[Conn].
	Serve        func(l net.Listener) error
	GracefulStop func()
	Stop         func()
	// Silent says that the server does not tell when it holds a part of a request, so that the drain
	// must find that out from its reads.
	Silent bool
}

// A Server takes one [Service] through its start and shutdown.
type Server struct {
	config Config
	build  func(context.Context) (Service, error)

	inUse       atomic.Bool
	multiplexed atomic.Bool // Other servers are behind it.
	running     atomic.Pointer[running]
}

// New returns a server that calls build at its start.
func New(build func(context.Context) (Service, error), config Config) *Server {
	return &Server{config: config, build: build}
}

// ExpectBranches says that other servers will be behind this one. It must come before the start,
// and those servers may be made only after that.
func (s *Server) ExpectBranches() { s.multiplexed.Store(true) }

// Addr returns the address that the server is bound to, or nil before the start.
func (s *Server) Addr() net.Addr {
	if d := s.running.Load(); d != nil {
		return d.port.Addr()
	}
	return nil
}

// Start makes the service, binds it and returns once it is accepting.
func (s *Server) Start(ctx context.Context) error {
	scope := core.ScopeOf(ctx)
	switch {
	case scope == nil:
		return errors.New("the context must come from a lifecycle.App")
	case s.config.Fault != nil:
		return call.Final(s.config.Fault)
	case s.inUse.Swap(true):
		return call.Final(errors.New("the server has been started before"))
	}
	defer func() { s.inUse.Store(s.running.Load() != nil) }()

	service, err := s.build(ctx)
	if err != nil {
		return err
	}
	if service.Serve == nil {
		return call.Final(errors.New("there is no server to run: got nil"))
	}
	sock, err := s.config.listen(ctx, scope.Name())
	if err != nil {
		return err
	}
	d := newRunning(ctx, service, sock, &s.config)
	defer func() {
		if s.running.Load() == nil { // That is also so if a wrapper has panicked.
			_ = d.port.Close()
		}
	}()
	d.port.multiplexed = s.multiplexed.Load()
	if err := d.port.wrap(s.config.Wrappers); err != nil {
		return call.Final(err)
	}
	if err := d.serve(ctx); err != nil {
		return err
	}
	sock.offer()
	scope.SetAddr(d.port.Addr())
	scope.SetHeld(d.held)
	s.running.Store(d)
	return nil
}

// StopAdmitting turns new clients away. Those that have connected are still accepted.
func (s *Server) StopAdmitting(ctx context.Context) error {
	if d := s.running.Load(); d != nil {
		d.begin(d.scope.Deadline)
		return await(ctx, d.port.turnedAway.done())
	}
	return nil
}

// Drain waits until every connection has closed and Serve has returned.
func (s *Server) Drain(ctx context.Context) error {
	if d := s.running.Load(); d != nil {
		return d.wait(ctx)
	}
	return nil
}

// Cut closes the listener and every connection.
func (s *Server) Cut(ctx context.Context) error {
	if d := s.running.Load(); d != nil {
		return d.cut(ctx)
	}
	return nil
}
