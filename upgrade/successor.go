package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// endLimit is how long a successor that is given up has to close its pools before it is killed.
const endLimit = 5 * time.Second

// A successor is the new process, as the old one sees it.
type successor struct {
	process   *os.Process
	channel   *channel
	offer     message
	permitted bool // it has been told to accept
}

func (u *Upgrader) startSuccessor(traceParent string) (*successor, error) {
	p := u.program
	if p.unfit != nil {
		return nil, fmt.Errorf("refused: %w", p.unfit)
	}
	records, files, err := u.sockets.export(channelFD + 1)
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
	if _, err := os.Stat(p.dir); err != nil {
		p.dir = "" // An old release's directory has been removed, so the successor starts where this process is.
	}
	process, err := os.StartProcess(p.path, p.args, &os.ProcAttr{
		Dir: p.dir, Env: slices.Concat(p.env, []string{marker + "=" + strconv.Itoa(os.Getpid())}),
		Files: append([]*os.File{os.Stdin, os.Stdout, os.Stderr, theirs}, files...),
	})
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("starting the successor: %w", err)
	}
	offer := message{Type: typeOffer, Version: version, Path: p.path, TraceParent: traceParent, Sockets: records}
	return &successor{process: process, channel: newChannel(conn), offer: offer}, nil
}

var errExited = errors.New("the successor exited before it was ready")

// await returns nil once the successor is serving.
func (s *successor) await(ctx context.Context, timeout time.Duration, sockets *exchange) error {
	late := fmt.Errorf("the successor was not ready within %v", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()
	interrupt := context.AfterFunc(ctx, func() { _ = s.channel.SetDeadline(time.Now()) })
	defer interrupt()

	_ = s.channel.send(s.offer) // If it has exited, reading says so.
	status := "it has not called upgrade.Attach"
	for {
		m, err := s.channel.receive()
		switch {
		case errors.Is(context.Cause(ctx), late) && !s.permitted:
			return fmt.Errorf("%w: %s", late, status)
		case ctx.Err() != nil && !s.permitted:
			return fmt.Errorf("given up: %w", context.Cause(ctx))
		case err != nil:
			return errExited
		case m.Type == typeStatus:
			status = m.Text
		case m.Type == typeFailed:
			return fmt.Errorf("the successor failed: %s", m.Text)
		case m.Type == typeReady && interrupt():
			// From here on it may have requests, and so is not given up lightly.
			s.permitted = true
			sockets.share(m.Claimed)
			_ = s.channel.SetReadDeadline(time.Now().Add(replyLimit))
			_ = s.channel.send(message{Type: typeGo})
		case m.Type == typeServing && s.permitted:
			return nil
		}
	}
}

// end stops the successor, by force after a while or when ctx ends, and says how it exited. The channel
// stays open until then, since the successor would take its end for the death of this process.
func (s *successor) end(ctx context.Context) string {
	defer s.channel.Close()
	_ = s.process.Signal(syscall.SIGTERM) // It fails only if it has exited.
	ctx, cancel := context.WithTimeout(ctx, endLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = s.process.Kill() })()
	state, err := s.process.Wait()
	if err != nil {
		return err.Error()
	}
	return state.String()
}

func (s *successor) release() {
	_ = s.channel.Close()
	_ = s.process.Release()
}
