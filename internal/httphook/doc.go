// Package httphook holds all that rests on behaviour which net/http does not document.
//
// Programs move to a new Go before this library does. So each mechanism here checks that it still
// works. If it does not, it falls back on what a bare server does, and gives an error that wraps
// [ErrChanged] for the caller to report.
package httphook

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"

	"github.com/lastcall/lastcall/internal/warning"
)

// ErrChanged means that net/http no longer behaves as a mechanism expects.
var ErrChanged = errors.New("net/http has changed in a way that this version of lastcall does not know")

func changed(consequence string) error {
	return warning.New("net/http has changed", fmt.Errorf("%w (%s), so %s: update lastcall", ErrChanged, runtime.Version(), consequence))
}

// origin returns the name of a function and the file that defines it.
func origin[F any](f F) (name, file string) {
	code := runtime.FuncForPC(reflect.ValueOf(f).Pointer())
	if code == nil {
		return "", ""
	}
	file, _ = code.FileLine(code.Entry())
	return code.Name(), file
}

// SameCode reports whether two hooks are the same function, or the same method of any two values.
func SameCode[F any](f, g F) bool {
	return reflect.ValueOf(f).Pointer() == reflect.ValueOf(g).Pointer()
}
