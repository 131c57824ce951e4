//go:build !linux

package conns

import "net"

func dropNewHandshakes(net.Listener) bool { return false }

func kernelTraffic(net.Conn) Traffic { return Traffic{} }
