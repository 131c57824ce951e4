package upgrade

import (
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"
)

// docs/upgrade.md describes this format. Every later release must go on reading it.
const (
	version = 1

	// marker is the variable that tells a successor its predecessor's process id.
	marker = "_LASTCALL_PREDECESSOR"
	// channelFD is the successor's end of the channel. The sockets follow it.
	channelFD = 3

	// maxConversation bounds all that one process reads from the other.
	maxConversation = 16 << 20
	// replyLimit bounds the wait for a message that takes the other process no work.
	replyLimit = 10 * time.Second
)

// The types of message, in order. A reader ignores types and fields that it does not know.
const (
	typeOffer   = "offer"   // from the old process: these are the sockets
	typeStatus  = "status"  // from the new: why it is not ready yet
	typeFailed  = "failed"  // from the new: why it never will be
	typeReady   = "ready"   // from the new: it has claimed these sockets
	typeGo      = "go"      // from the old: accept on them
	typeServing = "serving" // from the new: it does, and the pid file names it
)

type message struct {
	Type        string         `json:"type"`
	Version     int            `json:"version,omitempty"`
	Path        string         `json:"path,omitempty"`
	TraceParent string         `json:"traceparent,omitempty"`
	Sockets     []socketRecord `json:"sockets,omitempty"`
	Claimed     []string       `json:"claimed,omitempty"`
	Text        string         `json:"text,omitempty"`
}

type socketRecord struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	Owned   bool   `json:"owned,omitempty"`
	FDs     []int  `json:"fds"`
}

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
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.SetWriteDeadline(time.Now().Add(replyLimit)); err != nil {
		return err
	}
	return json.NewEncoder(c).Encode(m)
}

func (c *channel) receive() (m message, err error) {
	err = c.in.Decode(&m)
	return m, err
}
