//go:build !unix

package main

import "syscall"

// parseSignal takes any text, so that the check itself can say that it does not run here.
func parseSignal(string) syscall.Signal { return syscall.SIGTERM }

func signalName(sig syscall.Signal) string { return sig.String() }
