package drain

import (
	"context"
	"errors"
	"net"

	"github.com/lastcall/lastcall/internal/core"
)

// Handle runs f as one request on conn. Package netserver documents it.
func Handle(conn net.Conn, method, path string, f func(context.Context)) error {
	c, nested := connOf(conn)
	if c == nil {
		return errors.New("netserver: Handle needs a connection from a netserver.Server")
	}
	t, task := c.table, &core.Task{Method: method, Path: path}
	ctx := task.Prepare(t.base, t.scope)
	if nested {
		c.set(framed)
	}
	if !c.Begin(task) {
		return core.ErrStopping
	}
	defer c.SetState(StateIdle)
	defer c.End(task)
	if t.stopping.Err() != nil {
		task.NoteArrival("", false)
	}
	task.Run(func() { f(ctx) })
	if t.base.Err() != nil {
		_ = c.closeNow() // Whatever f made of the cut must not reach the client as an answer.
		return core.ErrCut
	}
	return nil
}

func connOf(conn net.Conn) (_ *Conn, nested bool) {
	for {
		switch c := conn.(type) {
		case *Conn:
			return c, nested
		case interface{ NetConn() net.Conn }:
			conn, nested = c.NetConn(), true
		default:
			return nil, false
		}
	}
}
