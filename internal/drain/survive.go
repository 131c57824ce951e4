package drain

import (
	"errors"
	"fmt"
)

// survive calls f, which runs a user's code, and then calls done however f ended. A panic or a
// call to runtime.Goexit reaches done as an error.
func survive(f func() error, done func(error)) {
	err := errors.New("a function of the server called runtime.Goexit")
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
		done(err)
	}()
	err = f()
}

// spawn runs f on a goroutine, and fails the part if f does not return.
func (t *table) spawn(f func()) {
	go survive(func() error { f(); return nil }, t.scope.Fail)
}
