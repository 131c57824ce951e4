//go:build !linux

package conns

import (
	"io"
	"net"
	"os"
)

func dropNewHandshakes(net.Listener) bool { return false }

func kernelTraffic(io.Closer) Traffic { return Traffic{} }

func duplicate(net.Conn) *os.File { return nil }

func closeWrite(io.Closer) {}
