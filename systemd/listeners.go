package systemd

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/coreos/go-systemd/v22/activation"

	"github.com/lastcall/lastcall/internal/sockets"
)

// Listeners returns the sockets that systemd passed to the process, by their
// FileDescriptorName. Give each to a server's Listener option. A name that is
// missing yields nil, which that option ignores, so the same program can bind its
// own address outside systemd.
//
// Sockets that share a name, such as one for IPv4 and one for IPv6, come as one listener
// that accepts from all of them and has the address of the first.
//
// Call it once: it clears the LISTEN_* variables, so that child processes do not
// claim the sockets. It is an error for one not to be a listening stream socket.
func Listeners() (map[string]net.Listener, error) {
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
	for name, all := range named {
		listeners[name] = sockets.Join(all...)
	}
	if len(failures) > 0 {
		for _, l := range listeners {
			_ = l.Close()
		}
		return nil, errors.Join(failures...)
	}
	return listeners, nil
}

func listen(file *os.File) (net.Listener, error) {
	if err := checkListening(file); err != nil {
		return nil, err
	}
	return net.FileListener(file)
}
