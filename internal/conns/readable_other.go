//go:build !unix

package conns

import "io"

func readable(io.Closer) bool { return false }
