package call

import "runtime/debug"

// Recovered returns the error for what recover has just returned, with the stack of the panic.
// Nil stands for runtime.Goexit. Call it in the deferred function that recovered.
func Recovered(value any) error { return &crash{describe(value), string(debug.Stack())} }
