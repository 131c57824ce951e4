// Lag stands between kube-proxy and the API server. It holds back all that the API server sends
// for the duration that is in a file, so that kube-proxy hears of each change that much later.
//
// Its arguments are the address to listen on, the API server's address and the file.
package main

import (
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: lag LISTEN SERVER FILE")
	}
	l, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for {
		client, err := l.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go relay(client, os.Args[2], os.Args[3])
	}
}

type chunk struct {
	data []byte
	due  time.Time
}

func relay(client net.Conn, address, file string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	held := make(chan chunk, 4096)
	go func() {
		defer close(held)
		for {
			data := make([]byte, 16<<10)
			n, err := server.Read(data)
			if err != nil {
				return
			}
			held <- chunk{data[:n], time.Now().Add(lag(file))}
		}
	}()
	for c := range held {
		time.Sleep(time.Until(c.due))
		_, _ = client.Write(c.data) // If the client has gone, the copy above closes the server's side.
	}
}

// lag is zero if the file is missing or empty.
func lag(file string) time.Duration {
	text, _ := os.ReadFile(file)
	d, _ := time.ParseDuration(strings.TrimSpace(string(text)))
	return d
}
