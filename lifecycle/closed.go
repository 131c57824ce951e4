package lifecycle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
)

// meansClosed reports whether err is nil, or says only that something was cancelled or
// closed. The caller knows that the run has begun. Unless the worker is due to stop, an
// error that may mean that its peer has hung up is a real one.
func meansClosed(err error, due bool) bool {
	if err == nil {
		return true
	}
	if isPanic(err) {
		return false
	}
	for e := err; e != nil; e = errors.Unwrap(e) {
		// A real error must not hide behind a cancellation that it was joined with.
		if multi, ok := e.(interface{ Unwrap() []error }); ok {
			if all := multi.Unwrap(); len(all) > 0 && e.Error() == errors.Join(all...).Error() {
				return !slices.ContainsFunc(all, func(e error) bool { return !meansClosed(e, due) })
			}
		}
	}
	sentinels := []error{context.Canceled, ErrStopping, ErrCut, net.ErrClosed, fs.ErrClosed}
	// These come from packages that this one must not import, or were wrapped as text.
	endings := []string{
		"context canceled", "use of closed network connection", "http: Server closed", "grpc: the server has been stopped",
		"sql: database is closed", "closed pool", "redis: client is closed",
		"nats: connection draining", "nats: subscription closed", "nats: messages iterator closed",
		"kafka: tried to use a consumer group that was closed", "kafka: tried to use a client that was closed", "client closed",
	}
	if due {
		sentinels = append(sentinels, io.ErrClosedPipe, io.EOF)
		endings = append(endings, "nats: connection closed", `"channel/connection is not open"`)
	}
	text := err.Error()
	return strings.Contains(text, "rpc error: code = Canceled") ||
		slices.ContainsFunc(sentinels, func(target error) bool { return errors.Is(err, target) }) ||
		slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(text, ending) })
}
