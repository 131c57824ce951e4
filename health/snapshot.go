package health

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/lastcall/lastcall/internal/redact"
	"github.com/lastcall/lastcall/lifecycle"
)

type appJSON struct {
	Phase    lifecycle.Phase `json:"phase"`
	Serving  bool            `json:"serving"`
	Ready    bool            `json:"ready"`
	Degraded bool            `json:"degraded"`
	Parts    []partJSON      `json:"parts"`
	Live     bool            `json:"live"`
	Awaited  []workJSON      `json:"awaited,omitempty"`
}

type workJSON struct {
	Part   string  `json:"part"`
	Method string  `json:"method"`
	Route  string  `json:"route,omitempty"`
	Age    float64 `json:"age_seconds"`
}

type partJSON struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	State    string `json:"state"`
	Optional bool   `json:"optional"`
	Healthy  bool   `json:"healthy"`
	InFlight int    `json:"in_flight"`
	Restarts int    `json:"restarts,omitempty"`
	Leading  bool   `json:"leading,omitempty"`
	Addr     string `json:"addr,omitempty"`
	Error    string `json:"error,omitempty"`

	LastRun      time.Time `json:"last_run,omitzero"`
	LastResult   string    `json:"last_result,omitempty"`
	LastRunError string    `json:"last_run_error,omitempty"`
	NextRun      time.Time `json:"next_run,omitzero"`
}

// Snapshot returns a handler that answers 200 with the app's [lifecycle.Snapshot]
// as JSON, its field names in snake case. A job's last_result is "ok" or "failed".
// It shows names and addresses, so mount it on an admin port. It never shows a
// request's path, which may hold a token.
func Snapshot(app *lifecycle.App, opts ...Option) http.Handler {
	c := newConfig(opts)
	return readOnly(func(w http.ResponseWriter, _ *http.Request) {
		now := app.Snapshot()
		out := appJSON{now.Phase, now.Serving, now.Ready, now.Degraded, make([]partJSON, len(now.Parts)), now.Live, nil}
		for _, work := range now.Awaited {
			out.Awaited = append(out.Awaited, describeWork(work))
		}
		for i, p := range now.Parts {
			out.Parts[i] = describePart(p, c.showErrors)
		}
		body, err := json.MarshalIndent(out, "", "  ")
		if err != nil { // A schedule can give a year that JSON has no form for.
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		respond(w, http.StatusOK, "application/json", append(body, '\n'))
	})
}

func describeWork(work lifecycle.Work) workJSON {
	out := workJSON{Part: work.Part, Method: work.Method, Route: work.Route, Age: work.Age.Seconds()}
	if work.Method == "gRPC" { // The path of a call is the name of its method, and holds no argument.
		out.Route = work.Path
	}
	return out
}

func describePart(p lifecycle.PartStatus, showErrors bool) partJSON {
	out := partJSON{
		Name: p.Name, Kind: p.Kind, State: p.State, Optional: p.Optional, Healthy: p.Healthy,
		InFlight: p.InFlight, Restarts: p.Restarts, Leading: p.Leading, LastRun: p.LastRun.UTC(), NextRun: p.NextRun.UTC(),
	}
	if p.Addr != nil {
		out.Addr = p.Addr.String()
	}
	switch {
	case p.LastRunErr != nil:
		out.LastResult = "failed"
	case !p.LastRun.IsZero():
		out.LastResult = "ok"
	}
	if showErrors {
		out.Error, out.LastRunError = errorText(p.Err), errorText(p.LastRunErr)
	}
	return out
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return redact.Text(err.Error())
}
