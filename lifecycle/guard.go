package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// longestLinger is how long a function has to return once its context has ended.
	longestLinger = 100 * time.Millisecond
	// askLimit is how long the app waits for a function that must not block.
	askLimit = 250 * time.Millisecond
)

// A guard is the one way to call a user's function that has a time limit. The function's
// context ends at the limit, it has a moment more to return, and after that it is reported
// with its stack. A function with no limit of its own goes straight to [call.Start], and is
// limited by its part's turn to stop.
type guard struct {
	journal *journal
	part    string
	phase   Phase
	label   string     // If it is set, it names the function in a report.
	mark    *call.Mark // If it is nil, the guard makes its own.
	fatal   bool       // A report makes the exit code 1.

	limit  time.Duration
	within context.Context // If it is set, its end brings the limit forward.
	cause  error           // The context ends with this, or else with [context.DeadlineExceeded].
	// abandons says that the caller cannot wait beyond the limit, so the moment to return
	// comes out of the limit.
	abandons bool
	// end, if set, ends the context at the limit. The context then outlives a call that was in time.
	end context.CancelCauseFunc
	// silent says that the caller reports a function that hangs in a way of its own.
	silent bool
}

// An outcome is how a guarded call went.
type outcome struct {
	*call.Call
	err  error // It is the function's error or, if the function hangs, says so.
	late bool  // The limit came before the function had returned.
	hung bool  // The function is still running.
}

// call calls f, and returns when f has returned or is found to hang.
func (g guard) call(ctx context.Context, f call.Func) outcome {
	mark, linger := cmp.Or(g.mark, new(call.Mark)), min(longestLinger, g.limit/10)
	deadline := time.Now().Add(g.limit)
	if g.abandons {
		deadline = deadline.Add(-linger)
	}
	// The limit has a context of its own, since ctx may end for reasons that are no fault of f.
	limit, cancel := context.WithDeadlineCause(cmp.Or(g.within, context.Background()), deadline, g.cause)
	defer cancel()
	if g.end != nil {
		defer context.AfterFunc(limit, func() { g.end(context.Cause(limit)) })()
	} else {
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, g.cause)
		defer cancel()
	}

	o := outcome{Call: call.Start(ctx, mark, f)}
	o.hung = !o.Await(limit, linger)
	o.late = !time.Now().Before(deadline)
	if !o.hung {
		o.err = o.Wait()
		//nolint:errorlint // Only the bare error of the context says less than its cause.
		if o.late && o.err != nil && o.err == ctx.Err() {
			o.err = context.Cause(ctx)
		}
		return o
	}
	o.err = ErrAbandoned
	if !g.abandons {
		o.err = warning.New("context ignored", fmt.Errorf("ignores its context and is still running: %w", context.Cause(limit)))
	}
	if !g.silent {
		g.journal.fail(g.failure(o.err, g.journal.stacks.Of(mark)))
	}
	return o
}

// run is [guard.call] for a caller that reports an error in the same way as a hang.
func (g guard) run(ctx context.Context, f call.Func) error {
	o := g.call(ctx, f)
	if o.err != nil && !o.hung {
		g.journal.fail(g.failure(o.err, ""))
	}
	return o.err
}

func (g guard) failure(err error, stack string) Failure {
	if g.label != "" {
		err = fmt.Errorf("%s: %w", g.label, err)
	}
	return Failure{Part: g.part, Phase: g.phase, Err: err, Fatal: g.fatal, Stack: stack}
}

// ask returns the answer of a function that must not block, unless it panics or does block.
// That has then been reported. The limit is askLimit unless g has another.
func ask[T any](g guard, f func() T) (none T, err error) {
	var answer T
	g.limit, g.abandons = cmp.Or(g.limit, askLimit), true
	err = g.run(context.Background(), func(context.Context) error {
		answer = f()
		return nil
	})
	if err != nil {
		return none, err
	}
	return answer, nil
}
