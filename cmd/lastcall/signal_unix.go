//go:build unix

package main

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// parseSignal takes TERM, SIGTERM or 15, in any letter case. It returns 0 for anything else.
func parseSignal(text string) syscall.Signal {
	text = strings.ToUpper(strings.TrimLeft(strings.TrimSpace(text), "-"))
	if n, err := strconv.Atoi(text); err == nil {
		text = signalName(syscall.Signal(n))
	}
	return unix.SignalNum("SIG" + strings.TrimPrefix(text, "SIG"))
}

func signalName(sig syscall.Signal) string { return unix.SignalName(sig) }
