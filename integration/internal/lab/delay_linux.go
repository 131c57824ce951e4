package lab

import (
	"bytes"
	"io"
	"time"
)

// delay passes each read from src to deliver once d has passed, in order. It returns
// d after src has ended, so that the end is late too.
func delay(src io.Reader, d time.Duration, keep func() bool, deliver func([]byte)) {
	type piece struct {
		data []byte
		due  time.Time
	}
	line := make(chan piece, 1024)
	go func() {
		defer close(line)
		buf := make([]byte, 16<<10)
		for {
			n, err := src.Read(buf)
			if err != nil {
				line <- piece{due: time.Now().Add(d)}
				return
			}
			if keep() {
				line <- piece{bytes.Clone(buf[:n]), time.Now().Add(d)}
			}
		}
	}()
	for p := range line {
		time.Sleep(time.Until(p.due))
		if len(p.data) > 0 {
			deliver(p.data)
		}
	}
}
