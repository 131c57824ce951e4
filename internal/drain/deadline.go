package drain

import "time"

// Seclude says that the server has shown the accepted connection to nobody, so that its deadlines change
// only through c. Clearing one that is clear already is then skipped. net/http does that five times for
// each request, which costs nearly half as much as all of the tracking.
func (c *Conn) Seclude() { c.set(secluded) }

// knowsDeadlines is false once a wrapper, a handler that has hijacked the connection, or the drain may set one.
func (c *Conn) knowsDeadlines() bool {
	return c.status()&(secluded|wrapped|kept|examined) == secluded
}

// SetReadDeadline is that of the accepted connection. It notes a clearing before that is made, and a setting
// after. If two calls cross, the note then errs towards a deadline that is not there, which costs only a call.
func (c *Conn) SetReadDeadline(t time.Time) error {
	if !t.IsZero() {
		err := c.Conn.SetReadDeadline(t)
		c.noReadDeadline.Store(false)
		return err
	}
	if c.noReadDeadline.Load() && c.knowsDeadlines() {
		return nil
	}
	c.noReadDeadline.Store(true)
	return c.Conn.SetReadDeadline(t)
}

// SetWriteDeadline is like SetReadDeadline.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	if !t.IsZero() {
		err := c.Conn.SetWriteDeadline(t)
		c.noWriteDeadline.Store(false)
		return err
	}
	if c.noWriteDeadline.Load() && c.knowsDeadlines() {
		return nil
	}
	c.noWriteDeadline.Store(true)
	return c.Conn.SetWriteDeadline(t)
}

// SetDeadline is that of the accepted connection.
func (c *Conn) SetDeadline(t time.Time) error {
	err := c.Conn.SetDeadline(t)
	c.noReadDeadline.Store(false)
	c.noWriteDeadline.Store(false)
	return err
}
