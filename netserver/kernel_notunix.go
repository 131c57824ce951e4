//go:build !unix

package netserver

import (
	"errors"
	"io"
	"os"
)

func hasQueue(io.Closer) bool { return false }

func halfClose(io.Closer) error { return errors.ErrUnsupported }

func discardInput(io.Closer, func(int)) bool { return true }

func duplicate(io.Closer) *os.File { return nil }
