package systemd

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/redact"
	"github.com/lastcall/lastcall/internal/warning"
)

// sendLimit bounds the wait for room in systemd's queue, which is full while it is busy.
const sendLimit = 10 * time.Second

// A manager is systemd's notification socket.
type manager struct {
	address string

	mu     sync.Mutex // It keeps the statuses in order.
	status string
}

// send sends the lines as one message, with the status if that has changed.
func (m *manager) send(status string, lines ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	status = oneLine(redact.Text(status)) // Anyone on the machine can read it.
	if status != m.status {
		m.status = status
		lines = append(lines, "STATUS="+status)
	}
	if len(lines) == 0 {
		return nil
	}
	return m.write(strings.Join(lines, "\n"))
}

func (m *manager) repeatStatus() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.write("STATUS=" + m.status)
}

// write does the work of go-systemd's SdNotify, which has no time limit.
func (m *manager) write(message string) error {
	conn, err := net.Dial("unixgram", m.address)
	if err == nil {
		defer conn.Close()
		_ = conn.SetWriteDeadline(time.Now().Add(sendLimit)) // It fails only once closed.
		_, err = conn.Write([]byte(message))
	}
	if err != nil {
		return warning.New("systemd cannot be notified", fmt.Errorf("notifying systemd: %w", err))
	}
	return nil
}
