package upgrade

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/lastcall/lastcall/internal/sockets"
)

// An exchange holds the sockets that this process has inherited, and those that it can pass on.
type exchange struct {
	accept         chan struct{}
	beginAccepting func()

	mu        sync.Mutex
	inherited map[string]inheritance
	taken     map[string]bool // of those, the ones that a server last started with
	offered   map[string]sockets.Socket
	shared    []string
}

type inheritance struct {
	socketRecord
	files []*os.File
}

func newExchange() *exchange {
	e := &exchange{accept: make(chan struct{}), taken: make(map[string]bool), offered: make(map[string]sockets.Socket)}
	e.beginAccepting = sync.OnceFunc(func() { close(e.accept) })
	return e
}

func (e *exchange) inherit(records []socketRecord) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inherited = make(map[string]inheritance, len(records))
	for _, r := range records {
		from := inheritance{socketRecord: r}
		for _, fd := range r.FDs {
			from.files = append(from.files, adopt(fd, r.Name))
		}
		e.inherited[r.Name] = from
	}
}

// Inherit leaves a socket that was bound for another address to be closed. One that was supplied,
// as by systemd, has no address to compare.
func (e *exchange) Inherit(name, address string) (sockets.Socket, <-chan struct{}, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	from, ok := e.inherited[name]
	if e.taken[name] = ok && len(from.files) > 0 && (from.Address == address || from.Address == ""); !e.taken[name] {
		return sockets.Socket{}, nil, nil
	}
	var all []net.Listener
	for _, f := range from.files {
		l, err := net.FileListener(f) // It makes a copy, so a start that fails can be retried.
		if err != nil {
			for _, l := range all {
				_ = l.Close()
			}
			return sockets.Socket{}, nil, fmt.Errorf("inheriting the socket: %w", err)
		}
		all = append(all, l)
	}
	return sockets.Socket{Listener: sockets.Join(all...), Address: from.Address, Owned: from.Owned}, e.accept, nil
}

func (e *exchange) Offer(name string, s sockets.Socket) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.offered[name] = s
}

func (e *exchange) Shared(name string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.taken[name] || slices.Contains(e.shared, name)
}

// claimed lists the inherited sockets that a server is running on.
func (e *exchange) claimed() (names []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name := range e.offered {
		if e.taken[name] {
			names = append(names, name)
		}
	}
	return names
}

// own makes the claimed sockets this process's alone.
func (e *exchange) own() {
	e.closeInherited()
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.taken)
}

func (e *exchange) closeInherited() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, from := range e.inherited {
		closeAll(from.files)
	}
	e.inherited = nil
}

// share says which sockets a successor serves on.
func (e *exchange) share(names []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.shared = names
}

// export returns a copy of each socket, for descriptors from firstFD on. The caller closes them.
func (e *exchange) export(firstFD int) (records []socketRecord, files []*os.File, _ error) {
	e.mu.Lock()
	offered := maps.Clone(e.offered)
	e.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		s := offered[name]
		record := socketRecord{Name: name, Address: s.Address, Owned: s.Owned}
		for _, l := range sockets.Split(s.Listener) {
			f, err := duplicate(l)
			if errors.Is(err, net.ErrClosed) { // Its server has died.
				continue
			} else if err != nil {
				closeAll(files)
				return nil, nil, fmt.Errorf("the socket of %q cannot be passed on: %w", name, err)
			}
			record.FDs, files = append(record.FDs, firstFD+len(files)), append(files, f)
		}
		records = append(records, record)
	}
	return records, files, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
