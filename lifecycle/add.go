package lifecycle

import "context"

// A Server is anything that admits work and can be drained. Packages httpserver,
// grpcserver and netserver provide the usual ones; see [Host] to write another.
//
// The app calls each method at most once, and the last three only if Start
// returned nil. Under [Retry], a Start that failed is called again. The app survives
// a method that panics or hangs, so Cut may be called while StopAdmitting or Drain
// still runs, or without Drain.
//
// A server that has the method AlreadyServing() bool, and returns true, is stopped
// even if Start fails or is never called.
type Server interface {
	// Start returns once the server is admitting work. Its context stays live
	// until the part closes, and is the one to derive handlers' contexts from
	// and to pass to [Fail] if the server dies.
	Start(ctx context.Context) error
	// StopAdmitting makes the server take no new work. It does not wait for
	// work in flight: the other servers wait for it, for 250 ms at most.
	StopAdmitting(ctx context.Context) error
	// Drain returns when no work is left, or when ctx ends.
	Drain(ctx context.Context) error
	// Cut is called if Drain failed or ran out of time. It cancels the work that
	// is left, and returns when that has ended or ctx has.
	Cut(ctx context.Context) error
}

// A Part is something that was added to an app. Every [Handle] is one.
type Part interface {
	// Name returns the name that the part was added with.
	Name() string

	// SetHealth pushes the part's health: nil, as at first, or what is wrong.
	// An error takes readiness away if the part is required, and makes the app
	// degraded if it is optional. The process keeps running either way.
	SetHealth(err error)

	node() *part
}

// Add adds a server. It starts once its dependencies are up, and drains beside
// the other servers, after any that depend on it.
func Add[S Server](app *App, name string, server S, opts ...PartOption) *Handle[S] {
	p := newPart(app, name, kindServer, opts)
	p.serve(server)
	if s, ok := p.server.(interface{ AlreadyServing() bool }); ok {
		p.opened.Store(s.AlreadyServing())
	}
	app.graph.add(p)
	return &Handle[S]{Part: p, part: p, value: server}
}

// Open adds a pool, client or other value that is made during start and closed
// after the drain. The context of an open that succeeded stays live until close
// has returned. Close is called once, and only if open succeeded; it may be nil.
func Open[T any](app *App, name string, open func(context.Context) (T, error), close func(context.Context, T) error, opts ...PartOption) *Handle[T] {
	p := newPart(app, name, kindResource, opts)
	h := &Handle[T]{Part: p, part: p}
	p.need(open != nil)
	p.open = func(ctx context.Context) (err error) {
		h.value, err = open(ctx)
		return err
	}
	if close != nil {
		p.close = func(ctx context.Context) error { return close(ctx, h.value) }
	}
	app.graph.add(p)
	return h
}

// OnClose adds the closer of something that is open already. It is called once,
// after the drain, even if the app never started. Unlike deferred calls, closers run
// in the order added, except that a part closes before those it names in [After].
func (a *App) OnClose(name string, close func(context.Context) error, opts ...PartOption) Part {
	p := newPart(a, name, kindResource, opts)
	p.need(close != nil)
	p.open = func(context.Context) error { return nil }
	p.close = close
	p.opened.Store(true)
	a.graph.add(p)
	return p
}
