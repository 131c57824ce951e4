package httphook

import (
	"context"
	"fmt"
	"net/http"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	labelKey = "lastcall.server"
	// profileDepth is the number of frames at which the runtime cuts a profile's stack short.
	profileDepth = 128
	// timeoutFrame and streamFrame are parts of the names of the functions at the root of a handler's
	// own goroutine. The second is for an HTTP/2 server that a handler runs, as h2c.NewHandler does.
	timeoutFrame = "\tnet/http.(*timeoutHandler).ServeHTTP."
	streamFrame  = "serverConn).runHandler+"
)

// Strays finds the handlers of one server that run on a goroutine of their own, as they do behind
// [http.TimeoutHandler], and so can outlive their requests. Nothing tells when such a handler returns.
// But goroutines inherit profiler labels, so a goroutine profile shows them, at no cost to a request.
type Strays struct {
	// Server is the value of the label, which tells this server from the others in the process.
	Server string
	// Except names the functions whose callees are accounted for in another way.
	Except []string
}

// Label labels the calling goroutine, and so all that it starts. The context has the label too, so
// that a handler which adds labels of its own keeps it.
func (s Strays) Label(ctx context.Context) context.Context {
	ctx = pprof.WithLabels(ctx, pprof.Labels(labelKey, s.Server))
	pprof.SetGoroutineLabels(ctx)
	return ctx
}

// Count returns how many such handlers are running.
func (s Strays) Count() (int, error) { return s.count(timeoutFrame) }

// count takes the profile from behind a TimeoutHandler, and checks that it finds itself there.
func (s Strays) count(frame string) (int, error) {
	var profile strings.Builder
	control := Strays{Server: s.Server + " (looking for handlers)"}
	look := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { _ = pprof.Lookup("goroutine").WriteTo(&profile, 1) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		control.Label(context.Background())
		http.TimeoutHandler(look, time.Hour, "").ServeHTTP(nowhere{}, new(http.Request))
	}()
	<-done
	if control.countIn(profile.String(), frame) == 0 {
		return 0, changed("the drain cannot wait for a handler behind http.TimeoutHandler, unless it is wrapped in httpserver.Track")
	}
	return s.countIn(profile.String(), frame), nil
}

// countIn reads a profile in which each group of goroutines begins with the line "COUNT @ PC PC ...".
func (s Strays) countIn(profile, frame string) (total int) {
	label := fmt.Sprintf("%q:%q", labelKey, s.Server)
	_, groups, _ := strings.Cut(profile, "\n")
	for group := range strings.SplitSeq(groups, "\n\n") {
		has := func(text string) bool { return strings.Contains(group, text) }
		if !has(label) || slices.ContainsFunc(s.Except, has) {
			continue
		}
		heading, _, _ := strings.Cut(group, "\n")
		count, addresses, _ := strings.Cut(heading, " @")
		rootIsCutOff := strings.Count(addresses, " ") >= profileDepth
		inStreamHandler := has(streamFrame) && has(".ServeHTTP") // The goroutine outlives its handler for a moment.
		if rootIsCutOff || has(frame) || inStreamHandler {
			n, _ := strconv.Atoi(count)
			total += n
		}
	}
	return total
}

// nowhere is a ResponseWriter that discards the response.
type nowhere struct{}

func (nowhere) Header() http.Header         { return http.Header{} }
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
func (nowhere) WriteHeader(int)             {}
