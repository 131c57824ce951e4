package client

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// These are from RFC 6455, section 5.2.
const (
	opText  = 0x1
	opClose = 0x8
	opPing  = 0x9
	opPong  = 0xa

	finalBit, maskBit = 0x80, 0x80
	maxControlFrame   = 125
	length16          = 126
	length64          = 127
)

func upgradeHeader() string {
	key := make([]byte, 16)
	_, _ = rand.Read(key) // It never fails.
	return "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + base64.StdEncoding.EncodeToString(key) + "\r\n"
}

// followWebSocket reads until the WebSocket ends. It returns nil only for a close frame that tells of no error.
// It is written out because x/net/websocket does not tell a close frame from a dropped connection.
func followWebSocket(w io.Writer, r *bufio.Reader, req Request) error {
	if len(req.Body) > 0 {
		writeFrame(w, opText, req.Body)
	}
	for {
		opcode, payload, err := readFrame(r, req.sink())
		switch {
		case err != nil:
			return fmt.Errorf("the WebSocket ended with no close frame: %w", err)
		case opcode == opPing:
			writeFrame(w, opPong, payload)
		case opcode == opClose:
			writeFrame(w, opClose, payload)
			return judgeClose(payload)
		}
	}
}

func judgeClose(payload []byte) error {
	const normal, goingAway, restart, tryLater, firstOfApplications = 1000, 1001, 1012, 1013, 3000
	if len(payload) < 2 {
		return nil
	}
	code := binary.BigEndian.Uint16(payload)
	if code >= firstOfApplications || slices.Contains([]uint16{normal, goingAway, restart, tryLater}, code) {
		return nil
	}
	return fmt.Errorf("the WebSocket was closed with code %d", code)
}

// readFrame returns the payload of a control frame, and copies that of any other to sink.
func readFrame(r io.Reader, sink io.Writer) (opcode byte, payload []byte, err error) {
	var head [2]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	opcode = head[0] & 0x0f
	length := uint64(head[1] &^ maskBit)
	switch length {
	case length16:
		var short uint16
		err = binary.Read(r, binary.BigEndian, &short)
		length = uint64(short)
	case length64:
		err = binary.Read(r, binary.BigEndian, &length)
	}
	switch {
	case err != nil:
	case opcode < opClose:
		_, err = io.CopyN(sink, r, int64(min(length, math.MaxInt64)))
	case length > maxControlFrame:
		err = errors.New("a control frame is too long")
	default:
		payload = make([]byte, length)
		_, err = io.ReadFull(r, payload)
	}
	return opcode, payload, err
}

// writeFrame ignores a failed write, which shows as a failed read.
func writeFrame(w io.Writer, opcode byte, payload []byte) {
	frame := []byte{finalBit | opcode}
	switch n := len(payload); {
	case n < length16:
		frame = append(frame, maskBit|byte(n))
	case n <= math.MaxUint16:
		frame = binary.BigEndian.AppendUint16(append(frame, maskBit|length16), uint16(n))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, maskBit|length64), uint64(n))
	}
	var mask [4]byte
	_, _ = rand.Read(mask[:]) // It never fails.
	frame = append(frame, mask[:]...)
	for i, b := range payload {
		frame = append(frame, b^mask[i%len(mask)])
	}
	_, _ = w.Write(frame)
}
