package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/lifecycle"
)

// rebindPause is the pause between two binds of an address that the other process is about to free.
const rebindPause = 20 * time.Millisecond

// An exchange holds the sockets that this process has inherited, and those that it can pass on. It
// knows which process may do to each what every holder would feel.
type exchange struct {
	stopping       context.Context
	accept         chan struct{}
	beginAccepting func()
	closing        func() // called before a server treats a socket as its own; set before the start

	mu sync.Mutex
	// These are the successor's side. The maps are by this process's names for its parts.
	inherited []*inheritance // nil once the sockets have been claimed
	borrowed  map[string]*inheritance
	clashes   map[string]error
	// These are the old process's side.
	offered   map[string]offer
	revision  int // counts the offers
	lent      []string
	undecided chan struct{} // closed once it is known whether the successor keeps what it was lent
	// The other process may hold an address while they overlap, and for a while afterwards.
	overlapping bool
	parted      time.Time
}

type offer struct {
	sockets.Socket
	file string // see fileID
}

func newExchange(stopping context.Context) *exchange {
	e := &exchange{
		stopping: stopping, accept: make(chan struct{}), closing: func() {},
		borrowed: make(map[string]*inheritance), clashes: make(map[string]error), offered: make(map[string]offer),
	}
	e.beginAccepting = sync.OnceFunc(func() { close(e.accept) })
	return e
}

// borrow takes the predecessor's sockets, which stay the predecessor's until own is called.
func (e *exchange) borrow(records []socketRecord, closing func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closing, e.overlapping, e.inherited = closing, true, make([]*inheritance, 0, len(records))
	for _, r := range records {
		if len(r.FDs) > 0 {
			e.inherited = append(e.inherited, inherit(r))
		}
	}
}

func (e *exchange) unclaimed() []*inheritance {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.inherited
}

// Inherit finds the socket by where it is bound, so that a release may rename the part or spell the
// address otherwise. The name decides between sockets that would both do.
func (e *exchange) Inherit(name, address string) (sockets.Socket, <-chan struct{}, error) {
	var fitting []*inheritance
	if all := e.unclaimed(); len(all) > 0 {
		wanted := resolve(e.stopping, address)
		for _, from := range all {
			if from.Name == name && from.suitsItsPart(e.stopping, wanted) {
				fitting = slices.Insert(fitting, 0, from)
			} else if from.isAt(wanted) {
				fitting = append(fitting, from)
			}
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.inherited == nil {
		return sockets.Socket{}, nil, nil
	}
	delete(e.borrowed, name)
	taken := slices.Collect(maps.Values(e.borrowed))
	for _, from := range fitting {
		if !slices.Contains(taken, from) {
			s, err := from.open(address)
			if err == nil {
				e.borrowed[name] = from
			}
			return s, e.accept, err
		}
	}
	return sockets.Socket{}, nil, nil
}

// InUse has a server wait for an address that the other process is about to free. A successor that
// is not ready cannot wait, since its predecessor frees nothing until then.
func (e *exchange) InUse(ctx context.Context, name, address string, err error) error {
	if all := e.unclaimed(); all != nil {
		wanted := resolve(ctx, address)
		if i := slices.IndexFunc(all, func(from *inheritance) bool { return from.hasPort(wanted.port) }); i >= 0 {
			err = fmt.Errorf("%w: the old process listens on %v, and an upgrade cannot change a port's host: restart instead, or change the port too",
				err, all[i].bound)
			e.mu.Lock()
			defer e.mu.Unlock()
			e.clashes[name] = err
		}
		return err
	}
	e.mu.Lock()
	held := e.overlapping || time.Since(e.parted) < replyLimit
	e.mu.Unlock()
	if held && latch.Sleep(ctx, rebindPause) {
		return nil
	}
	return err
}

func (e *exchange) beginOverlap() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.overlapping = true
}

func (e *exchange) endOverlap() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.overlapping, e.parted = false, time.Now()
}

func (e *exchange) Offer(name string, s sockets.Socket) {
	o := offer{Socket: s}
	if address, ok := s.Listener.Addr().(*net.UnixAddr); ok {
		o.file = fileID(address.Name)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.offered[name] = o
	e.revision++
}

// Shared waits while a handover is undecided. Either answer could then be wrong: the drain would
// disable a socket that the successor keeps, or leave a queue that nobody serves.
func (e *exchange) Shared(name string) bool {
	shared, undecided := e.custody(name)
	for undecided != nil {
		<-undecided
		shared, undecided = e.custody(name)
	}
	if !shared {
		e.closing()
	}
	return shared
}

func (e *exchange) custody(name string) (shared bool, undecided <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.Contains(e.lent, name) {
		return true, e.undecided
	}
	return e.borrowed[name] != nil, nil
}

// claim returns the predecessor's names for the sockets that servers have taken, and closes the
// rest. A server that starts later binds anew, since the predecessor will disable those.
func (e *exchange) claim(parts []lifecycle.PartStatus) (names []string, _ error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closeInheritedLocked()
	for _, p := range parts {
		if from := e.borrowed[p.Name]; from != nil && p.State != "failed" {
			names = append(names, from.Name)
		} else if err := e.clashes[p.Name]; err != nil && p.State == "failed" { // It is optional, but a restart would have it.
			return nil, fmt.Errorf("%s: %w", p.Name, err)
		}
	}
	return names, nil
}

// own makes the claimed sockets this process's alone.
func (e *exchange) own() {
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.borrowed)
}

func (e *exchange) closeInherited() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closeInheritedLocked()
}

func (e *exchange) closeInheritedLocked() {
	for _, from := range e.inherited {
		closeAll(from.files)
	}
	e.inherited = nil
}

// lend keeps this process's drain off the sockets until settle is called. It looks for a stop under
// the lock, since a drain that has begun may have disabled them.
func (e *exchange) lend(names []string, exported int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.stopping.Err() != nil:
		return fmt.Errorf("given up: %w", lifecycle.ErrStopping)
	case e.revision != exported:
		return errLateServer
	}
	e.lent, e.undecided = names, make(chan struct{})
	return nil
}

// settle says whether the successor keeps the sockets that it was lent.
func (e *exchange) settle(kept bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !kept {
		e.lent = nil
	}
	close(e.undecided)
	e.undecided = nil
}

// export returns a copy of each socket, for descriptors from firstFD on. The caller closes them.
func (e *exchange) export(firstFD int) (records []socketRecord, files []*os.File, revision int, _ error) {
	e.mu.Lock()
	offered, revision := maps.Clone(e.offered), e.revision
	e.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		s := offered[name]
		record := socketRecord{Name: name, Address: s.Address, Owned: s.Owned, File: s.file}
		for _, l := range sockets.Split(s.Listener) {
			f, err := duplicate(l)
			if errors.Is(err, net.ErrClosed) { // Its server has died.
				continue
			} else if err != nil {
				closeAll(files)
				return nil, nil, 0, fmt.Errorf("the socket of %q cannot be passed on: %w", name, err)
			}
			record.FDs, files = append(record.FDs, firstFD+len(files)), append(files, f)
		}
		records = append(records, record)
	}
	return records, files, revision, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
