package known

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"slices"
	"strings"
)

// Closed reports whether err says only that something was cancelled, or closed on this side. The
// caller has told the function that returned err to stop, and gives its own errors that mean the
// same. An error that may mean that the peer hung up, such as io.EOF, does not count.
func Closed(err error, own ...error) bool {
	for e := err; e != nil; e = errors.Unwrap(e) {
		// A real error must not hide behind a cancellation that it was joined with.
		if multi, ok := e.(interface{ Unwrap() []error }); ok {
			if all := multi.Unwrap(); len(all) > 0 && e.Error() == errors.Join(all...).Error() {
				return !slices.ContainsFunc(all, func(e error) bool { return !Closed(e, own...) })
			}
		}
	}
	isAny := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	text := err.Error()
	if isAny(context.Canceled) || isAny(own...) || strings.HasSuffix(text, "context canceled") || strings.Contains(text, "rpc error: code = Canceled") {
		return true
	}
	if _, request := errors.AsType[*url.Error](err); request {
		return false // Only its context ends an HTTP request on purpose.
	}
	// These come from packages that the library must not import, or were wrapped as text.
	endings := []string{
		"use of closed network connection", "http: Server closed", "grpc: the server has been stopped", "client closed", "redis: client is closed",
		"nats: connection draining", "nats: subscription closed", "nats: messages iterator closed", "nats: connection closed",
		"kafka: tried to use a consumer group that was closed", "kafka: tried to use a client that was closed", `"channel/connection is not open"`,
		// Package exec reports the signal by which it, or a Cancel function, ended a subprocess.
		// A shell that was ended by SIGINT or SIGTERM exits with 128 plus the signal's number.
		"signal: killed", "signal: terminated", "signal: interrupt", "exit status 130", "exit status 143",
	}
	return isAny(net.ErrClosed, fs.ErrClosed) || slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(text, ending) })
}
