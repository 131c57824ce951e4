// Lines runs a plain TCP server through package netserver. It answers each line with
// "ok" and the line in capitals. Once it is stopping it says "bye" for "ok", and hangs up.
//
//	nc 127.0.0.1 7000
package main

import (
	"bufio"
	"context"
	"fmt"
	"net"

	"github.com/lastcall/lastcall/examples/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	db := lifecycle.Open(app, "db", demo.Open, demo.Close)
	lifecycle.Add(app, "lines", netserver.New(func(l net.Listener) error {
		for {
			conn, err := l.Accept()
			if err != nil {
				return err
			}
			go converse(app, db, conn)
		}
	}, netserver.Address("127.0.0.1:7000")), lifecycle.After(db))
	return app
}

func converse(app *lifecycle.App, db *lifecycle.Handle[*demo.Pool], conn net.Conn) {
	defer conn.Close()
	lines := bufio.NewScanner(conn)
	for verdict := "ok"; verdict == "ok" && lines.Scan(); {
		err := netserver.Handle(conn, "line", "", func(ctx context.Context) {
			answer, err := db.Get(ctx).Query(ctx, lines.Text())
			if err != nil {
				verdict, answer = "error", err.Error()
			} else if app.Stopping().Err() != nil {
				verdict = "bye" // Or a busy client would hold the drain until the deadline.
			}
			_, _ = fmt.Fprintln(conn, verdict, answer)
		})
		if err != nil {
			return
		}
	}
}
