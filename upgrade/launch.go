package upgrade

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/lastcall/lastcall/internal/notify"
)

// launch starts a successor with this process's sockets. The context is the upgrade worker's, and
// ends at the cut.
func (u *Upgrader) launch(cut context.Context, traceParent string) (_ *handover, err error) {
	if u.leadsUnit && notify.Socket(cut) == "" && !unitReadsPIDFile(u.pidFile.path) {
		return nil, fmt.Errorf("refused: %w", errUnitWouldEnd)
	}
	p, err := u.program.next(notify.Socket(cut))
	if err != nil {
		return nil, fmt.Errorf("refused: %w", err)
	}
	records, files, revision, err := u.sockets.export(channelFD + 1)
	if err != nil {
		return nil, fmt.Errorf("refused: %w", err)
	}
	defer closeAll(files)
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer closeAll([]*os.File{ours, theirs})
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	h := &handover{
		app: u.app, sockets: u.sockets, pidFile: &u.pidFile, cut: cut, channel: newChannel(conn), exported: revision,
		reloads: u.reloaded, hangUps: make(chan os.Signal, 1), status: "it has not called upgrade.Attach",
	}
	select {
	case <-u.reloaded: // The successor reads for itself what an earlier reload read.
	default:
	}
	if reloadsOnHangUp(u.app) { // The app ignores a signal that it handles just after it has been replaced.
		signal.Notify(h.hangUps, syscall.SIGHUP)
	}

	// The offer goes first, so that the successor has it even if this process is killed.
	err = h.channel.sendAhead(message{Type: typeOffer, Version: version, Path: p.path, TraceParent: traceParent, Sockets: records})
	if err == nil {
		h.successor, err = startProcess(p, append([]*os.File{os.Stdin, os.Stdout, os.Stderr, theirs}, files...))
	}
	if err != nil {
		signal.Stop(h.hangUps)
		_ = conn.Close()
		return nil, fmt.Errorf("starting the successor: %w", err)
	}
	u.sockets.beginOverlap()
	h.messages = h.channel.incoming()
	return h, nil
}
