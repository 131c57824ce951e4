package check

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// ErrNotLocal is the error for an address that may be on another machine.
var ErrNotLocal = errors.New("the host must be localhost, or an IP address of this machine")

// localAddresses returns the IP addresses that host stands for, if they are this machine's.
// It looks up no name, since the answer could change between the check and the load.
func localAddresses(host string) ([]netip.Addr, error) {
	v4, v6 := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return []netip.Addr{v4, v6}, nil
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return nil, ErrNotLocal
	}
	ip = ip.Unmap()
	if ip.IsUnspecified() {
		return []netip.Addr{v4, v6}, nil
	}
	own, _ := net.InterfaceAddrs() // Without them, only loopback is allowed.
	if ip.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == ip
	}) {
		return []netip.Addr{ip}, nil
	}
	return nil, ErrNotLocal
}

// dialLocal makes every connection of a check.
func dialLocal(ctx context.Context, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	ips, err := localAddresses(host)
	for _, ip := range ips {
		c, failure := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if failure == nil {
			return c, nil
		}
		if err == nil {
			err = failure
		}
	}
	return nil, err
}
