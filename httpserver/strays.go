package httpserver

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/httphook"
)

const (
	shortestStrayPause = 2 * time.Millisecond
	longestStrayPause  = 100 * time.Millisecond
)

// strays waits for the handlers that have outlived their requests, so that no pool closes under them.
type strays struct {
	httphook.Strays
	scope core.Scope

	possible atomic.Bool // A handler may have outlived its request.

	mu    sync.Mutex
	tasks []*core.Task // There is one for each handler, so that a cut counts and names it.
}

func (s *strays) prepare(scope core.Scope, addr net.Addr) {
	s.scope, s.Server = scope, scope.Name()+" "+addr.String()
	// A handler that runs under one of these is a task already.
	s.Except = []string{"/httpserver.(*running).ServeHTTP", "/httpserver.(*tracked).ServeHTTP"}
}

// expect makes wait look for handlers, which stops the world for as long as a goroutine profile takes.
func (s *strays) expect() {
	if !s.possible.Load() {
		s.possible.Store(true)
	}
}

// wait returns when no such handler is running, or when ctx ends.
func (s *strays) wait(ctx context.Context) error {
	if !s.possible.Load() {
		return nil
	}
	for pause := shortestStrayPause; ; pause = min(2*pause, longestStrayPause) {
		began := time.Now()
		running, err := s.Count()
		s.scope.Warn(err)
		s.account(ctx, running)
		if running == 0 {
			return nil
		}
		// A profile of many goroutines is slow, and most of the time must be left to the handlers.
		select {
		case <-time.After(max(pause, min(4*time.Since(began), 2*longestStrayPause))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *strays) account(ctx context.Context, running int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.tasks) < running {
		task := &core.Task{Path: "(handler that outlived its request, as behind http.TimeoutHandler)"}
		task.Prepare(ctx, s.scope)
		task.Begin() // After the cut it is refused, and then the report says that the server did not stop.
		s.tasks = append(s.tasks, task)
	}
	for _, task := range s.tasks[running:] {
		task.End()
	}
	s.tasks = s.tasks[:running]
}
