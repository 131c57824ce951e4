package check

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/lastcall/lastcall/internal/check/client"
)

// An Expectation says what a right answer is. The zero value takes any 2xx, or gRPC's OK.
type Expectation struct {
	Statuses []client.Status
	Text     string
}

// ParseStatuses reads a list such as "200, 404" or "OK,NOT_FOUND".
func ParseStatuses(list string) (statuses []client.Status, err error) {
	for _, word := range splitList(list) {
		status, ok := parseStatus(word)
		if !ok {
			return nil, errors.New("want HTTP statuses such as 200,404, or gRPC codes such as NOT_FOUND")
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func parseStatus(word string) (client.Status, bool) {
	if n, err := strconv.Atoi(word); err == nil {
		return client.Status(n), n >= http.StatusContinue && n < 600
	}
	word = strings.NewReplacer("_", "", "cancelled", "canceled").Replace(strings.ToLower(word))
	for code := range codes.Unauthenticated + 1 {
		if strings.EqualFold(code.String(), word) {
			return client.Status(code), true
		}
	}
	return 0, false
}

// forProtocol drops the statuses that the protocol does not have, since one list serves every target.
func (e Expectation) forProtocol(p client.Protocol) Expectation {
	e.Statuses = slices.DeleteFunc(slices.Clone(e.Statuses), func(s client.Status) bool { return s.IsGRPC() != (p == client.GRPC) })
	return e
}

// judge returns a wrongAnswer unless the response is what the user expects.
func (t *Target) judge(resp client.Response, text *finder) error {
	right := slices.Contains(t.expect.Statuses, resp.Status)
	switch {
	case t.webSocket:
		right = resp.Status == http.StatusSwitchingProtocols
	case len(t.expect.Statuses) == 0:
		right = resp.Status.IsSuccess()
	}
	if !right {
		return wrongAnswer{Response: resp}
	}
	if !text.wasFound() {
		return wrongAnswer{resp, "without the expected text"}
	}
	return nil
}

// A wrongAnswer is a whole response that is not the right one. Its text leaves out Detail, which is the program's.
type wrongAnswer struct {
	client.Response
	flaw string // It is empty if the status is what is wrong.
}

func (w wrongAnswer) Error() string {
	text := strings.TrimSpace("status " + w.Status.String() + " " + w.flaw)
	if w.asksForRetry() {
		text += " with Retry-After"
	}
	return text
}

func (w wrongAnswer) asksForRetry() bool { return w.Header.Get("Retry-After") != "" }

func hasStatus(err error, status client.Status) bool {
	wrong, ok := errors.AsType[wrongAnswer](err)
	return ok && wrong.Status == status
}

// A shape is what the answers after the signal are compared by. A handler that returns
// when its context ends gives its usual status with an empty body.
type shape struct {
	status client.Status
	empty  bool
}

func shapeOf(resp client.Response) shape { return shape{resp.Status, resp.Size == 0} }

// compare returns a wrongAnswer if a response that the target accepts is unlike all of those from before the signal.
func (t *Target) compare(resp client.Response, before map[shape]bool) error {
	switch {
	case before[shapeOf(resp)] || before[shape{resp.Status, true}]:
		return nil
	case before[shape{resp.Status, false}]:
		return wrongAnswer{resp, "with an empty body"}
	case slices.Contains(t.expect.Statuses, resp.Status):
		return nil
	}
	return wrongAnswer{Response: resp}
}

// A finder looks for a text in what is written to it, and keeps no more than it needs for that.
type finder struct {
	text, recent []byte
	found        atomic.Bool
}

func (f *finder) Write(b []byte) (int, error) {
	if !f.wasFound() {
		f.recent = append(f.recent, b...)
		f.found.Store(bytes.Contains(f.recent, f.text))
		f.recent = slices.Delete(f.recent, 0, max(len(f.recent)-len(f.text), 0))
	}
	return len(b), nil
}

func (f *finder) wasFound() bool { return len(f.text) == 0 || f.found.Load() }
