// Package warning gives each kind of warning a constant message for the log, so that an alert
// can tell one kind from another.
package warning

import "errors"

type named struct {
	error
	message string
}

func (n *named) Unwrap() error { return n.error }

// New returns err with the message under which it is to be logged. The error's text is
// unchanged. It returns nil if err is nil.
func New(message string, err error) error {
	if err == nil {
		return nil
	}
	return &named{err, message}
}

// Message returns the message that [New] gave to err, or nothing.
func Message(err error) string {
	if n, ok := errors.AsType[*named](err); ok {
		return n.message
	}
	return ""
}
