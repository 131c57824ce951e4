package httpserver_test

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestAcceptQueueIsEmptied(t *testing.T) {
	// The hook stalls the accept loop, so that connections queue in the kernel.
	resume := make(chan struct{})
	s := start(t, httpserver.New(&http.Server{Handler: hello, ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
		<-resume
		return ctx
	}}))
	var clients []*client
	for range 20 {
		clients = append(clients, s.dial().send(get))
	}
	s.app.Stop(nil)
	time.Sleep(10 * time.Millisecond)
	close(resume)
	for _, c := range clients {
		c.want("hello", true)
	}
	s.wantClean()
}

func TestSuppliedSocketIsLeftForTheNextProcess(t *testing.T) {
	ours := listen(t)
	file, err := ours.(*net.TCPListener).File()
	testkit.Must(t, err)
	theirs, err := net.FileListener(file)
	testkit.Must(t, err)
	testkit.Must(t, file.Close())
	start(t, httpserver.New(&http.Server{}, httpserver.Listener(ours))).wantClean()

	waiting := dial(t, "tcp", ours.Addr().String(), nil).send(get)
	start(t, httpserver.New(&http.Server{Handler: hello}, httpserver.Listener(theirs)))
	waiting.want("hello", false)
}
