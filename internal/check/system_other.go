//go:build !unix

package check

import (
	"errors"
	"net"
	"os/exec"
	"syscall"
)

var errNotUnix = errors.New("a check needs the signals and process groups of Linux or macOS")

func startGroup(*exec.Cmd) error                  { return errNotUnix }
func signalProcess(int, syscall.Signal)           {}
func socketPair() (a, b *net.UnixConn, err error) { return nil, nil, errNotUnix }
