package lifecycle

import (
	"slices"

	"github.com/lastcall/lastcall/internal/redact"
)

// redacted returns e as observers get it, with no URL's user or query in the text of its errors.
// Everything that the library logs, traces or tells systemd passes through here.
func redacted(e Event) Event {
	switch e := e.(type) {
	case Step:
		e.Err = redact.Error(e.Err)
		return e
	case HealthChanged:
		e.Err = redact.Error(e.Err)
		return e
	case Failure:
		e.Err = redact.Error(e.Err)
		return e
	case Retrying:
		e.Err = redact.Error(e.Err)
		return e
	case Restarting:
		e.Err = redact.Error(e.Err)
		return e
	case LeaseChanged:
		e.Err = redact.Error(e.Err)
		return e
	case remark:
		e.err = redact.Error(e.err)
		return e
	case *Report:
		r := *e
		r.Cause, r.Failures, r.Steps = redact.Error(r.Cause), allRedacted(r.Failures), allRedacted(r.Steps)
		return &r
	}
	return e
}

func allRedacted[E Event](events []E) []E {
	events = slices.Clone(events)
	for i, e := range events {
		events[i] = redacted(e).(E)
	}
	return events
}
