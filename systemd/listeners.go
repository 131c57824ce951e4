package systemd

import (
	"fmt"
	"net"

	"github.com/coreos/go-systemd/v22/activation"
)

// Listeners returns the sockets that systemd passed to the process, by their
// FileDescriptorName. Give each to a server's Listener option. A name that is
// missing yields nil, which that option ignores, so the same program can bind its
// own address outside systemd.
//
// Call it once: it clears the LISTEN_* variables, so that child processes do not
// claim the sockets. It is an error for two sockets to have the same name, or for
// one not to be a listening stream socket.
func Listeners() (map[string]net.Listener, error) {
	listeners := make(map[string]net.Listener)
	var failure error
	for _, file := range activation.Files(true) {
		l, err := net.FileListener(file)
		_ = file.Close() // The listener has its own descriptor.
		switch name := file.Name(); {
		case err != nil:
			failure = fmt.Errorf("socket %q from systemd: %w", name, err)
		case listeners[name] != nil:
			_ = l.Close()
			failure = fmt.Errorf("systemd passed several sockets named %q: give each its own socket unit and FileDescriptorName", name)
		default:
			listeners[name] = l
		}
	}
	if failure != nil {
		for _, l := range listeners {
			_ = l.Close()
		}
		return nil, failure
	}
	return listeners, nil
}
