package check

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/lastcall/lastcall/internal/check/client"
)

// An answer that has begun, has no stated length and lasts for unmarkedStream is taken for a stream. One that
// says it is a stream needs to last only for markedStream. If it ends sooner, it is checked as any other answer.
const (
	markedStream   = time.Second
	unmarkedStream = 3 * time.Second
)

// A sample is a target's first right answer in the life of the program.
type sample struct {
	took time.Duration
	// acknowledged is the request's unique value, if it has one and succeeded.
	acknowledged string
}

// direct returns the endpoint without the relay.
func (t *Target) direct() client.Endpoint {
	e := t.Endpoint
	e.Dial = dialLocal
	return e
}

// survey asks once for a right answer. The first time, it also learns whether the target streams.
func (t *Target) survey(ctx context.Context) (sample, error) {
	s, err := t.ask(ctx)
	if wrong, ok := errors.AsType[wrongAnswer](err); ok && t.mayWantWebSocket(wrong.Status) {
		t.webSocket = true
		if s, err := t.ask(ctx); err == nil {
			return s, nil
		}
		t.webSocket = false
	}
	return s, err
}

// mayWantWebSocket goes by any 4xx, since servers answer a plain GET there with 400, 403, 404 or 426.
func (t *Target) mayWantWebSocket(status client.Status) bool {
	return !t.surveyed && !t.webSocket && t.Protocol == client.HTTP1 && t.Method == http.MethodGet && status/100 == 4
}

func (t *Target) ask(ctx context.Context) (sample, error) {
	req, unique := t.request()
	text := &finder{text: []byte(t.expect.Text)}
	var head atomic.Pointer[client.Response]
	req.Sink, req.Began = text, func(resp client.Response) { head.Store(&resp) }

	// The watcher hangs up on an answer that turns out to be a stream.
	asking, hangUp := context.WithCancel(ctx)
	streams := make(chan bool)
	go func() {
		streams <- t.awaitStream(asking, head.Load, text, hangUp)
	}()
	began := time.Now()
	resp, err := t.direct().Once(asking, req)
	s := sample{took: time.Since(began)}
	hangUp()

	if <-streams {
		t.streams, t.silent = true, head.Load() == nil
		if t.silent {
			return sample{}, nil
		}
		return sample{}, t.judge(*head.Load(), text)
	}
	if err != nil {
		return s, err
	}
	if resp.Status.IsSuccess() {
		s.acknowledged = unique
	}
	return s, t.judge(resp, text)
}

// awaitStream calls hangUp and returns true once the answer has shown itself to be a stream.
func (t *Target) awaitStream(ctx context.Context, head func() *client.Response, text *finder, hangUp func()) bool {
	var since time.Time
	for sleep(ctx, pollPause) {
		wait, may := t.streamWait(head())
		if !may || !text.wasFound() {
			continue
		}
		if since.IsZero() {
			since = time.Now()
		}
		if time.Since(since) >= wait {
			hangUp()
			return true
		}
	}
	return false
}

// streamWait returns for how long an answer must last to be a stream, and false if it cannot be one.
// The head is nil if the answer has not begun.
func (t *Target) streamWait(head *client.Response) (time.Duration, bool) {
	switch {
	case head == nil:
		return markedStream, t.mayStream
	case head.Header.Get("Content-Length") != "" && head.Status != http.StatusSwitchingProtocols:
		return 0, false
	case t.surveyed:
		return 0, t.streams
	case t.Protocol == client.GRPC, t.webSocket, strings.HasPrefix(head.Header.Get("Content-Type"), "text/event-stream"):
		return markedStream, true
	}
	return unmarkedStream, true
}

// unfit explains why a target that never gave a right answer cannot be checked.
func (t *Target) unfit(err error) halt {
	wrong, isWrong := errors.AsType[wrongAnswer](err)
	switch {
	case t.Path == healthMethod && hasStatus(err, client.Status(codes.Unimplemented)):
		return halt{Inconclusive, t.Name + " has no gRPC health service: name a method to call, with --grpc-method package.Service/Method", nil}
	case isWrong && wrong.flaw == "" && len(t.expect.Statuses) == 0:
		return halt{Inconclusive, t.label() + " fails before the signal too (if this answer is right, name it with --expect-status)", err}
	}
	return halt{Inconclusive, t.label() + " fails before the signal too", err}
}
