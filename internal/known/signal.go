package known

import "strings"

// FromSignal reports whether cause is the one that signal.NotifyContext gives to its context. That
// error's type is not exported, so it is known by its text.
func FromSignal(cause error) bool {
	return cause != nil && strings.HasSuffix(cause.Error(), " signal received")
}
