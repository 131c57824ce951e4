package systemd

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/activation"

	"github.com/lastcall/lastcall/internal/sockets"
)

// Listeners returns the sockets that systemd passed to the process, by their
// FileDescriptorName. Give each to a server's Listener option. A name that is
// missing yields nil, which that option ignores, so the same program can bind its
// own address outside systemd.
//
// The names are those that the program will look up. A socket with another name is an error,
// since its clients would wait for ever. If there is one name, and one socket unit that
// has no FileDescriptorName, its sockets get that name. With no names, only a socket that has
// no FileDescriptorName is an error.
//
// Sockets that share a name, such as one for IPv4 and one for IPv6, come as one listener
// that accepts from all of them and has the address of the first.
//
// Call it once: it clears the LISTEN_* variables, so that child processes do not
// claim the sockets. It is an error for one not to be a listening stream socket.
func Listeners(names ...string) (map[string]net.Listener, error) {
	named := make(map[string][]net.Listener)
	var failures []error
	for _, file := range activation.Files(true) {
		if l, err := listen(file); err != nil {
			failures = append(failures, fmt.Errorf("socket %q from systemd: %w", file.Name(), err))
		} else {
			named[file.Name()] = append(named[file.Name()], l)
		}
		_ = file.Close() // The listener has its own descriptor.
	}
	listeners := make(map[string]net.Listener, len(named))
	for _, name := range slices.Sorted(maps.Keys(named)) {
		key := name
		if len(named) == 1 && len(names) == 1 && isDefaultName(name) {
			key = names[0]
		}
		listeners[key] = sockets.Join(named[name]...)
		if err := checkName(key, names); err != nil {
			failures = append(failures, fmt.Errorf("socket %q from systemd, on %v, %w", name, listeners[key].Addr(), err))
		}
	}
	if len(failures) > 0 {
		for _, l := range listeners {
			_ = l.Close()
		}
		return nil, errors.Join(failures...)
	}
	return listeners, nil
}

// isDefaultName reports whether systemd, its tools or go-systemd made the name up for want of one.
func isDefaultName(name string) bool {
	return strings.HasSuffix(name, ".socket") || name == "unknown" || strings.HasPrefix(name, "LISTEN_FD_")
}

// checkName returns an error if the program will not look the name up.
func checkName(name string, wanted []string) error {
	switch {
	case slices.Contains(wanted, name):
		return nil
	case len(wanted) > 0:
		return fmt.Errorf("would not be served: set FileDescriptorName= in its unit to one of %q", wanted)
	case isDefaultName(name):
		return errors.New("has no name: set FileDescriptorName= in its unit, or pass the name that the program looks up to systemd.Listeners")
	}
	return nil
}

func listen(file *os.File) (net.Listener, error) {
	if err := checkListening(file); err != nil {
		return nil, err
	}
	return net.FileListener(file)
}
