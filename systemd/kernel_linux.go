package systemd

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// monotonic reads the clock by which systemd times a reload.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// checkListening catches what net.FileListener lets through, such as a connection from Accept=yes.
func checkListening(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var kind, listening int
	var kindErr, listeningErr error
	if err := raw.Control(func(fd uintptr) {
		kind, kindErr = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TYPE)
		listening, listeningErr = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	}); err != nil {
		return err
	}
	if kindErr != nil || listeningErr != nil || kind != unix.SOCK_STREAM || listening == 0 {
		return errors.New("not a listening stream socket: its unit needs ListenStream= and Accept=no")
	}
	return nil
}
