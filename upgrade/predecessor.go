package upgrade

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// A predecessor is the old process, as the new one sees it.
type predecessor struct {
	channel *channel
	offer   message
}

// findPredecessor returns nil if this process is no successor.
func findPredecessor() (*predecessor, error) {
	parent, marked := os.LookupEnv(marker)
	_ = os.Unsetenv(marker) // It fails only for a bad name.
	// A process that a successor started too early has the variable, but it is not meant.
	if !marked || parent != strconv.Itoa(os.Getppid()) {
		return nil, nil
	}
	file := adopt(channelFD, "upgrade")
	defer closeAll([]*os.File{file})
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("upgrade: reaching the predecessor: %w", err)
	}
	p := &predecessor{channel: newChannel(conn)}
	_ = conn.SetReadDeadline(time.Now().Add(replyLimit))
	if p.offer, err = p.channel.receive(); err == nil && (p.offer.Type != typeOffer || p.offer.Version != version) {
		err = fmt.Errorf("it speaks version %d of the format, and this release only %d: restart instead", p.offer.Version, version)
		_ = p.channel.send(message{Type: typeFailed, Text: err.Error()})
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("upgrade: reading from the predecessor: %w", err)
	}
	return p, conn.SetReadDeadline(time.Time{})
}

func (p *predecessor) attach(u *Upgrader) {
	u.sockets.inherit(p.offer.Sockets)
	u.app.TakeOver(p.offer.TraceParent, func(ctx context.Context) error { return p.takeOver(ctx, u) })

	status := ""
	u.app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if u.tookOver.Load() {
			return nil
		}
		// If the predecessor has gone, there is nobody to tell.
		switch e := e.(type) {
		case lifecycle.Failure:
			if e.Fatal {
				_ = p.channel.send(message{Type: typeFailed, Text: strings.TrimPrefix(fmt.Sprintf("%s: %v", e.Part, e.Err), ": ")})
			}
		case lifecycle.StepBegan, lifecycle.Step, lifecycle.HealthChanged, lifecycle.Retrying:
			if now := whyNotReady(u.app.Snapshot()); now != status {
				status = now
				_ = p.channel.send(message{Type: typeStatus, Text: status})
			}
		case *lifecycle.Report:
			_ = p.channel.Close()
		}
		return nil
	})
}

func whyNotReady(now lifecycle.Snapshot) string {
	i := slices.IndexFunc(now.Parts, func(p lifecycle.PartStatus) bool {
		return !p.Optional && p.State != "waiting" && (p.Err != nil || p.State == "starting")
	})
	switch {
	case i < 0:
		return "it is starting"
	case now.Parts[i].Err == nil:
		return now.Parts[i].Name + ": still starting"
	}
	return fmt.Sprintf("%s: %v", now.Parts[i].Name, now.Parts[i].Err)
}

// takeOver waits for the predecessor's word, so that this process never has requests while it may
// still be given up. If the predecessor has died, it is the only one left to serve.
func (p *predecessor) takeOver(ctx context.Context, u *Upgrader) error {
	defer context.AfterFunc(ctx, func() { _ = p.channel.SetReadDeadline(time.Now()) })()
	err := p.channel.send(message{Type: typeReady, Claimed: u.sockets.claimed()})
	for m := (message{}); err == nil && m.Type != typeGo; {
		m, err = p.channel.receive()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := u.pidFile.write(); err != nil {
		return err
	}
	u.sockets.own()
	u.tookOver.Store(true)
	_ = p.channel.send(message{Type: typeServing})
	return p.channel.Close()
}
