package upgrade

import "time"

// docs/upgrade.md describes this format. Every later release must go on reading it.
const (
	version = 1

	// marker is the variable that tells a successor the id of its parent, which is its predecessor's parent under systemd.
	marker = "_LASTCALL_PREDECESSOR"
	// channelFD is the successor's end of the channel. The sockets follow it.
	channelFD = 3

	// maxConversation bounds all that one process reads from the other.
	maxConversation = 16 << 20
	// offerRoom holds the offer of thousands of sockets. The default on macOS is 8 KiB.
	offerRoom = 1 << 20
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
	typeReload  = "reload"  // from the old: it was asked to reload
	typeStop    = "stop"    // from the old: it was stopped as the new took over
	typeClosing = "closing" // from the new: it has taken over, and is now giving the sockets up
)

type message struct {
	Type        string         `json:"type"`
	Version     int            `json:"version,omitempty"`
	Path        string         `json:"path,omitempty"`
	TraceParent string         `json:"traceparent,omitempty"`
	Sockets     []socketRecord `json:"sockets,omitempty"`
	Claimed     []string       `json:"claimed,omitempty"`
	Text        string         `json:"text,omitempty"`
	Listens     bool           `json:"listens,omitempty"` // Version 1 has a successor set this in its first status.
}

type socketRecord struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	Owned   bool   `json:"owned,omitempty"`
	File    string `json:"file,omitempty"`
	FDs     []int  `json:"fds"`
}
