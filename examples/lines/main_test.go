package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/lastcall/lastcall/examples/internal/load"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func protocol(conn net.Conn) (load.Ask, func() error) {
	reader := bufio.NewReader(conn)
	return func(word string) (answer string, last bool, err error) {
		var verdict string
		_, _ = fmt.Fprintln(conn, word) // A failed write shows as a failed read.
		_, err = fmt.Fscanln(reader, &verdict, &answer)
		return answer, verdict == "bye", err
	}, conn.Close
}

func TestStopUnderLoad(t *testing.T) { load.Stop(t, newApp, "lines", protocol) }

func TestIdleClientIsHungUpOn(t *testing.T) {
	h := lifecycletest.Start(t, newApp())
	conn, err := net.Dial("tcp", h.Addr("lines"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ask, _ := protocol(conn)
	if answer, last, err := ask("tea"); answer != "TEA" || last {
		t.Fatalf("%q, %v, %v", answer, last, err)
	}
	report := h.Stop()
	if rest, err := io.ReadAll(conn); len(rest) > 0 || err != nil || len(report.Failures) > 0 {
		t.Errorf("the client read %q, %v:\n%v", rest, err, report)
	}
}
