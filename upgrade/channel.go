package upgrade

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// A channel carries messages, one JSON object on each line, over a Unix socket pair.
type channel struct {
	net.Conn
	in *json.Decoder

	sending sync.Mutex
}

func newChannel(conn net.Conn) *channel {
	return &channel{Conn: conn, in: json.NewDecoder(io.LimitReader(conn, maxConversation))}
}

func (c *channel) send(m message) error {
	line, err := json.Marshal(m)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	c.sending.Lock()
	defer c.sending.Unlock()
	// The first limit may pass while this process is frozen, before it has even tried.
	for _, limit := range []time.Duration{replyLimit, lastLook} {
		_ = c.SetWriteDeadline(time.Now().Add(limit)) // It fails only once closed, as Write then does.
		var n int
		n, err = c.Write(line)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		line = line[n:]
	}
	return err
}

// sendAhead sends a message that nothing reads yet, and so must fit in the kernel's buffer.
func (c *channel) sendAhead(m message) error {
	if socket, ok := c.Conn.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(offerRoom) // If the offer then does not fit, sending says so.
	}
	return c.send(m)
}

func (c *channel) receive() (m message, err error) {
	err = c.in.Decode(&m)
	return m, err
}

// incoming delivers the messages until either end is closed. The caller must take them all.
func (c *channel) incoming() <-chan message {
	messages := make(chan message)
	go func() {
		defer close(messages)
		for m, err := c.receive(); err == nil; m, err = c.receive() {
			messages <- m
		}
	}()
	return messages
}
