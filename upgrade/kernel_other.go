//go:build !unix

package upgrade

import (
	"errors"
	"net"
	"os"
)

func notifyUpgrades(chan<- os.Signal) (stop func()) { return func() {} }

func duplicate(net.Listener) (*os.File, error) { return nil, errors.ErrUnsupported }

func adopt(fd int, name string) *os.File { return os.NewFile(uintptr(fd), name) }

func socketPair() (ours, theirs *os.File, _ error) { return nil, nil, errors.ErrUnsupported }

func peekOffer(int) (waiting, abandoned bool) { return false, false }

func fileID(string) string { return "" }

func (p *process) look() { p.lookAtSibling() }
