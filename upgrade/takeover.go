package upgrade

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/lifecycle"
)

// A takeover is the successor's side of an upgrade. Its method confirm has the states in order:
//
//	state     left at                       sockets                   pid file   announcements
//	starting  the app being ready           borrowed, not accepting   old        made, not withdrawn
//	ready     "go", or the channel's end    borrowed, not accepting   old        made, not withdrawn
//	serving   its own stop or upgrade       its own                   its own    its own
//
// A stop or failure in the first two leaves everything to the old process. There is no way back from
// the third, so a stop that comes then is the service's final one.
type takeover struct {
	channel *channel
	offer   message

	app     *lifecycle.App
	sockets *exchange
	pidFile *pidFile

	permitted chan struct{} // closed at "go", or when the predecessor has gone
	serving   atomic.Bool
}

// findPredecessor returns nil if this process is no successor.
func findPredecessor() (*takeover, error) {
	parent, marked := os.LookupEnv(marker)
	_ = os.Unsetenv(marker) // It fails only for a bad name.
	if !marked || !isSuccessor(parent) {
		return nil, nil
	}
	file := adopt(channelFD, "upgrade")
	defer closeAll([]*os.File{file})
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("upgrade: reaching the predecessor: %w", err)
	}
	t := &takeover{channel: newChannel(conn), permitted: make(chan struct{})}
	_ = conn.SetReadDeadline(time.Now().Add(replyLimit))
	t.offer, err = t.channel.receive()
	if err == nil && (t.offer.Type != typeOffer || t.offer.Version != version) {
		err = fmt.Errorf("it speaks version %d of the format, and this release only %d: restart instead", t.offer.Version, version)
		t.tell(message{Type: typeFailed, Text: err.Error()})
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("upgrade: reading from the predecessor: %w", err)
	}
	return t, conn.SetReadDeadline(time.Time{})
}

// isSuccessor tells a successor from a process that it started too early, which has the marker and
// the channel too. A successor's parent is the one that the marker names, unless that has exited.
func isSuccessor(markedParent string) bool {
	if markedParent == strconv.Itoa(os.Getppid()) {
		return true
	}
	waiting, abandoned := peekOffer(channelFD)
	return waiting && (abandoned || peerIsSibling(channelFD))
}

// tell sends a message that needs no answer. If the predecessor has gone, there is nobody to tell.
func (t *takeover) tell(m message) { _ = t.channel.send(m) }

func (t *takeover) attach(u *Upgrader) {
	t.app, t.sockets, t.pidFile = u.app, u.sockets, &u.pidFile
	t.pidFile.yield()
	// The predecessor must hear of it first, or it might serve on with sockets that have been disabled.
	sayClosing := sync.OnceFunc(func() { t.tell(message{Type: typeClosing}) })
	closing := func() {
		if t.serving.Load() {
			sayClosing()
		}
	}
	t.sockets.borrow(t.offer.Sockets, closing)
	door.To(t.app).TakeOver(t.offer.TraceParent, t.confirm)

	status := "it is starting"
	t.tell(message{Type: typeStatus, Text: status, Listens: true})
	var listening sync.WaitGroup
	listening.Go(func() { t.listen(u.reloadAsked) })
	t.app.Observe(func(_ context.Context, e lifecycle.Event) error {
		switch e := e.(type) {
		case lifecycle.Failure:
			if e.Fatal && !t.serving.Load() {
				t.tell(message{Type: typeFailed, Text: strings.TrimPrefix(fmt.Sprintf("%s: %v", e.Part, e.Err), ": ")})
			}
		case lifecycle.StepBegan, lifecycle.Step, lifecycle.HealthChanged, lifecycle.Retrying:
			if t.serving.Load() {
				break
			}
			if now := whyNotReady(t.app.Snapshot()); now != status {
				status = now
				t.tell(message{Type: typeStatus, Text: status})
			}
		case *lifecycle.Report:
			closing()
			_ = t.channel.Close()
			listening.Wait()
		}
		return nil
	})
}

// listen acts on the predecessor's messages until it has closed the channel or died.
func (t *takeover) listen(reload chan<- struct{}) {
	permit := sync.OnceFunc(func() { close(t.permitted) })
	for m := range t.channel.incoming() {
		switch m.Type {
		case typeGo:
			permit()
		case typeReload:
			nudge(reload)
		case typeStop:
			t.app.Stop(fmt.Errorf("%w: the old process was stopped during the upgrade", lifecycle.ErrStopping))
		}
	}
	_ = t.channel.Close()
	t.sockets.endOverlap()
	permit() // This process is the only one left to serve.
}

// confirm waits for the predecessor's word, so that this process never has requests while it may
// still be given up.
func (t *takeover) confirm(ctx context.Context) error {
	claimed, err := t.sockets.claim(t.app.Snapshot().Parts)
	if err != nil {
		return err
	}
	t.tell(message{Type: typeReady, Claimed: claimed})
	select {
	case <-t.permitted:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		// The predecessor's own drain may be waiting to learn whose the sockets are.
		t.tell(message{Type: typeFailed, Text: "it was stopped before it took over"})
		return ctx.Err()
	}
	if err := t.pidFile.write(); err != nil {
		return err
	}

	t.serving.Store(true)
	t.sockets.own()
	t.tell(message{Type: typeServing})
	// The worker opens the gate once the app is serving, which it never is if a stop comes first.
	context.AfterFunc(t.app.Stopping(), t.sockets.beginAccepting)
	return nil
}

func whyNotReady(now lifecycle.Snapshot) string {
	i := slices.IndexFunc(now.Parts, func(p lifecycle.PartStatus) bool {
		return !p.Optional && p.State != "waiting" && (p.Err != nil || p.State == "starting")
	})
	switch {
	case i < 0 && now.Phase != lifecycle.PhaseStartup && now.Phase != lifecycle.PhaseRun:
		return "it is stopping"
	case i < 0:
		return "it is starting"
	case now.Parts[i].Err == nil:
		return now.Parts[i].Name + ": still starting"
	}
	return fmt.Sprintf("%s: %v", now.Parts[i].Name, now.Parts[i].Err)
}

// nudge leaves a token in a channel with room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
