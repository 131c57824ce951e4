package systemd_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/systemd"
)

// acceptPassedSockets is the child of TestListeners. It accepts a connection for each name in LISTEN_ON.
func acceptPassedSockets() {
	_ = os.Setenv("LISTEN_PID", fmt.Sprint(os.Getpid()))
	listeners, err := systemd.Listeners(strings.Fields(os.Getenv("WANTED_NAMES"))...)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, name := range strings.Split(os.Getenv("LISTEN_ON"), ":") {
		if conn, err := listeners[name].Accept(); err == nil {
			fmt.Println(name, conn.LocalAddr())
		}
	}
}

type filer interface {
	File() (*os.File, error)
	Close() error
}

func fileOf(t *testing.T, socket filer) *os.File {
	file, err := socket.File()
	testkit.Must(t, err)
	t.Cleanup(func() { _, _ = file.Close(), socket.Close() })
	return file
}

// dialled returns a listening socket, and a connection that waits in its queue.
func dialled(t *testing.T, network, address string) (socket, conn *os.File, bound string) {
	l, err := net.Listen(network, address)
	testkit.Must(t, err)
	c, err := net.Dial(network, l.Addr().String())
	testkit.Must(t, err)
	return fileOf(t, l.(filer)), fileOf(t, c.(filer)), l.Addr().String()
}

func runWithSockets(t *testing.T, names string, files ...*os.File) string {
	child := exec.CommandContext(t.Context(), os.Args[0], os.Args[1:]...)
	child.Env = append([]string{fmt.Sprint("LISTEN_FDS=", len(files)), "LISTEN_FDNAMES=" + names, "LISTEN_ON=" + names}, os.Environ()...)
	child.ExtraFiles = files
	out, err := child.CombinedOutput()
	testkit.Must(t, err)
	return string(out)
}

func TestListeners(t *testing.T) {
	if listeners, err := systemd.Listeners(); len(listeners) > 0 || err != nil {
		t.Errorf("outside systemd: %v, %v", listeners, err)
	}
	first, _, firstAddr := dialled(t, "tcp", "127.0.0.1:0")
	other, _, otherAddr := dialled(t, "tcp", "127.0.0.1:0")
	second, _, secondAddr := dialled(t, "unix", filepath.Join(t.TempDir(), "s"))
	out := runWithSockets(t, "web:rpc:web", first, other, second)
	for _, want := range []string{"web " + firstAddr, "rpc " + otherAddr, "web " + secondAddr} {
		if !strings.Contains(out, want) {
			t.Errorf("got %q, want %q", out, want)
		}
	}
}

func TestOnlyListeningStreamsAreAccepted(t *testing.T) {
	file, err := os.Open(os.DevNull)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	datagrams, err := net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "d"))
	testkit.Must(t, err)
	packets, _, _ := dialled(t, "unixpacket", filepath.Join(t.TempDir(), "p"))
	good, conn, _ := dialled(t, "tcp", "127.0.0.1:0")

	for kind, bad := range map[string]*os.File{
		"file": file, "UDP": fileOf(t, udp.(filer)), "datagrams": fileOf(t, datagrams.(filer)), "packets": packets, "connection": conn,
	} {
		if out := runWithSockets(t, "a:b", good, bad); !strings.Contains(out, `socket "b" from systemd: not a listening stream socket`) {
			t.Fatalf("%s: %q", kind, out)
		}
	}
}

func TestSocketIsServedOrRefused(t *testing.T) {
	for _, c := range []struct{ passed, wanted, result string }{
		{"orders.socket", "web", "web 127.0.0.1"},
		{"orders.socket:orders.socket", "web", "web 127.0.0.1"},
		{"", "web", "web 127.0.0.1"},
		{"web", "web admin", "web 127.0.0.1"},
		{"orders.socket:web", "web orders.socket", "web 127.0.0.1"},
		{"orders.socket", "", "has no name: set FileDescriptorName="},
		{"unknown", "", "has no name: set FileDescriptorName="},
		{"orders.socket", "web admin", `FileDescriptorName= in its unit to one of ["web" "admin"]`},
		{"a.socket:b.socket", "web", "would not be served"},
		{"http", "web", `socket "http" from systemd, on 127.0.0.1`},
	} {
		t.Setenv("WANTED_NAMES", c.wanted)
		t.Setenv("LISTEN_ON", "web")
		var files []*os.File
		for range strings.SplitSeq(c.passed, ":") {
			socket, _, _ := dialled(t, "tcp", "127.0.0.1:0")
			files = append(files, socket)
		}
		if out := runWithSockets(t, c.passed, files...); !strings.Contains(out, c.result) {
			t.Errorf("%+v: got %q", c, out)
		}
	}
}
