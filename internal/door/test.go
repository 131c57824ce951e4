package door

import "context"

// A Test is what a test asks of the app that starts with it in its context.
type Test struct {
	// Hold is called as each phase is about to end. If it returns a channel, the phase lasts
	// until that is closed.
	Hold func(phase string) <-chan struct{}
	// SkipDelay leaves the pre-stop delay out.
	SkipDelay bool
	// StandIns maps a part's name to what replaces it. Only the part knows which type it needs.
	StandIns map[string]any
	// Value returns the value that a test has given for a handle of another app.
	Value func(handle any) (value any, ok bool)
}

type key struct{}

// With returns a context that carries t.
func With(ctx context.Context, t Test) context.Context { return context.WithValue(ctx, key{}, t) }

// Of returns what ctx carries. Outside a test, that asks for nothing.
func Of(ctx context.Context) Test {
	t, _ := ctx.Value(key{}).(Test)
	return t
}
