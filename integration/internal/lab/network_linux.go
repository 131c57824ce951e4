package lab

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The hosts' addresses are from the ranges kept for documentation.
const (
	ServerIPv4 = "192.0.2.1"
	ServerIPv6 = "2001:db8::1"
	clientIPv4 = "192.0.2.2"
	clientIPv6 = "2001:db8::2"
)

// A Path describes the link between two hosts.
type Path struct {
	RoundTrip time.Duration
	// Loss is the share of packets that are dropped in each direction, from 0 to 1.
	Loss float64
}

// A Network is two hosts that reach only themselves and each other.
type Network struct {
	Server, Client *Host

	severed atomic.Bool
	files   []*os.File
}

// New returns a network whose hosts are joined by p. The caller must close it.
func New(p Path) (*Network, error) {
	n := new(Network)
	var serverEnd, clientEnd *os.File
	var err error
	n.Server, serverEnd, err = n.addHost(ServerIPv4, ServerIPv6)
	if err == nil {
		n.Client, clientEnd, err = n.addHost(clientIPv4, clientIPv6)
	}
	if err != nil {
		n.Close()
		return nil, fmt.Errorf("a private network needs root, /dev/net/tun and iproute2: %w", err)
	}
	keep := func() bool { return !n.severed.Load() && rand.Float64() >= p.Loss }
	// A packet that cannot be written is one more lost packet.
	go delay(serverEnd, p.RoundTrip/2, keep, func(packet []byte) { _, _ = clientEnd.Write(packet) })
	go delay(clientEnd, p.RoundTrip/2, keep, func(packet []byte) { _, _ = serverEnd.Write(packet) })
	return n, nil
}

// Sever drops every packet that is not yet on its way, as when a container's network
// goes away with its process.
func (n *Network) Sever() { n.severed.Store(true) }

// Close removes the link. Each host goes with its last socket and process.
func (n *Network) Close() {
	for _, f := range n.files {
		_ = f.Close()
	}
}

// addHost returns a new host, and the file that carries its packets.
func (n *Network) addHost(ipv4, ipv6 string) (*Host, *os.File, error) {
	h, err := newHost()
	if err != nil {
		return nil, nil, err
	}
	n.files = append(n.files, h.namespace)
	var end *os.File
	err = h.Do(func() (err error) {
		end, err = openTUN("far")
		if err != nil {
			return err
		}
		n.files = append(n.files, end)
		// The long queue keeps a busy machine from dropping packets of its own accord.
		return ip("link set lo up", "link set far txqueuelen 20000 up",
			"address add "+ipv4+"/24 dev far", "address add "+ipv6+"/64 dev far nodad")
	})
	return h, end, err
}

func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	// Go's poller can wait on the device only once it has a name, hence no os.OpenFile.
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		_ = unix.Close(fd)
		return nil, os.NewSyscallError("ioctl", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func ip(commands ...string) error {
	found, _ := exec.LookPath("ip") // A short PATH leaves out /sbin.
	cmd := exec.Command(cmp.Or(found, "/sbin/ip"), "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}
