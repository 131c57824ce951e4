// Package hold is the private door by which lifecycletest pauses an app.
package hold

import "context"

// A Func is called as each phase is about to end. If it returns a channel, the
// phase lasts until that is closed.
type Func func(phase string) <-chan struct{}

type key struct{}

// With returns a context that makes the app that is started with it call f.
func With(ctx context.Context, f Func) context.Context { return context.WithValue(ctx, key{}, f) }

// At keeps the phase open for as long as the Func in ctx asks, if there is one.
func At(ctx context.Context, phase string) {
	if f, ok := ctx.Value(key{}).(Func); ok {
		if release := f(phase); release != nil {
			<-release
		}
	}
}
