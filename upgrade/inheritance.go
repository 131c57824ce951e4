package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/sockets"
)

// An inheritance is the socket of one of the predecessor's servers.
type inheritance struct {
	socketRecord
	files []*os.File
	bound net.Addr // nil if the descriptor is no listener, which open then reports
}

func inherit(r socketRecord) *inheritance {
	from := &inheritance{socketRecord: r}
	for _, fd := range r.FDs {
		from.files = append(from.files, adopt(fd, r.Name))
	}
	if l, err := net.FileListener(from.files[0]); err == nil {
		from.bound = l.Addr()
		_ = l.Close()
	}
	return from
}

// open makes a copy of the socket, so that a start that fails can be retried.
func (from *inheritance) open(address string) (sockets.Socket, error) {
	var all []net.Listener
	for _, f := range from.files {
		l, err := net.FileListener(f)
		if err != nil {
			for _, l := range all {
				_ = l.Close()
			}
			return sockets.Socket{}, fmt.Errorf("inheriting the socket: %w", err)
		}
		all = append(all, l)
	}
	if from.Address == "" {
		address = ""
	}
	return sockets.Socket{Listener: sockets.Join(all...), Address: address, Owned: from.Owned}, nil
}

// suitsItsPart reports whether the part that had the socket still wants it. One that was supplied, as
// by systemd, has no address to compare, and port 0 means whichever port the part has.
func (from *inheritance) suitsItsPart(ctx context.Context, wanted place) bool {
	switch {
	case from.Address == "" || from.isAt(wanted):
		return true
	case wanted.path != "":
		return false
	case from.Address == wanted.text:
		return true
	}
	before := resolve(ctx, from.Address)
	return before.port == wanted.port && wanted.hasHost(before.host)
}

// isAt reports whether the socket is what a bind of the place would give. A Unix socket whose file
// has been deleted or replaced is nowhere.
func (from *inheritance) isAt(wanted place) bool {
	switch bound := from.bound.(type) {
	case *net.TCPAddr:
		return bound.Port == wanted.port && wanted.hasHost(bound.AddrPort().Addr())
	case *net.UnixAddr:
		if strings.HasPrefix(bound.Name, "@") {
			return bound.Name == wanted.path
		}
		id := fileID(wanted.path)
		return id != "" && id == from.File
	}
	return false
}

func (from *inheritance) hasPort(port int) bool {
	bound, ok := from.bound.(*net.TCPAddr)
	return ok && bound.Port == port
}

// A place is what an address means. It has no host and no path if the address is bad, which the bind
// then reports.
type place struct {
	text string
	path string // of a Unix socket
	host netip.Addr
	port int
}

// resolve reads an address as package netserver does.
func resolve(ctx context.Context, address string) place {
	p := place{text: address}
	if scheme, path, ok := strings.Cut(address, ":"); ok && strings.EqualFold(scheme, "unix") {
		p.path = strings.TrimPrefix(strings.TrimSpace(path), "//")
		return p
	}
	ctx, cancel := context.WithTimeout(ctx, replyLimit)
	defer cancel()
	host, service, err := net.SplitHostPort(address)
	if err == nil {
		p.port, err = net.DefaultResolver.LookupPort(ctx, "tcp", service)
	}
	if err != nil {
		return p
	}
	all, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", cmp.Or(host, "::"))
	// Of a name's addresses, net.Listen binds the first of IPv4 if there is one.
	if i := slices.IndexFunc(all, func(a netip.Addr) bool { return a.Unmap().Is4() }); len(all) > 0 {
		p.host = all[max(i, 0)]
	}
	return p
}

// hasHost takes every wildcard for the same, since Go binds each to both IPv4 and IPv6.
func (p place) hasHost(host netip.Addr) bool {
	own, host := p.host.Unmap().WithZone(""), host.Unmap().WithZone("")
	return own.IsValid() && own == host || own.IsUnspecified() && host.IsUnspecified()
}
