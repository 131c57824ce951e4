package netserver_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func Example() {
	app := lifecycle.New()
	converse := func(c net.Conn) {
		defer c.Close()
		for lines := bufio.NewScanner(c); lines.Scan(); {
			err := netserver.Handle(c, "SHOUT", "", func(context.Context) {
				_, _ = fmt.Fprintln(c, strings.ToUpper(lines.Text()))
			})
			if err != nil || app.Stopping().Err() != nil {
				_, _ = fmt.Fprintln(c, "goodbye")
				return
			}
		}
	}
	server := netserver.New(func(l net.Listener) error {
		for {
			c, err := l.Accept()
			if err != nil {
				return err
			}
			go converse(c)
		}
	}, netserver.Address("127.0.0.1:0"))
	lifecycle.Add(app, "shout", server)

	// A program would call app.Main. Here a client's request comes after the stop.
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	client, err := net.Dial("tcp", server.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	app.Stop(nil)
	_, _ = fmt.Fprintln(client, "last orders")
	_, _ = io.Copy(os.Stdout, client)
	fmt.Println("requests lost:", app.Shutdown().Lost)
	// Output:
	// LAST ORDERS
	// goodbye
	// requests lost: 0
}
