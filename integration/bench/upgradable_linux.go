package main

import (
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/cloudflare/tableflip"

	"github.com/lastcall/lastcall/upgrade"
)

const withTableflip = "tableflip"

// serveUpgradable is a server that replaces itself at SIGUSR2.
func serveUpgradable(mode string, at addresses, pidFile string) {
	go func() { // Successors inherit the input, so that none outlives the benchmark.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if mode == withTableflip {
		serveTableflip(at, pidFile)
		return
	}
	app, _ := newApp(at)
	upgrade.Attach(app, upgrade.PIDFile(pidFile))
	app.Main()
}

// serveTableflip follows tableflip's own example.
func serveTableflip(at addresses, pidFile string) {
	upgrader, err := tableflip.New(tableflip.Options{PIDFile: pidFile})
	check(err)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR2, syscall.SIGTERM)
	go func() {
		for sig := range signals {
			if sig == syscall.SIGTERM {
				upgrader.Stop()
			} else if err := upgrader.Upgrade(); err != nil {
				log.Print(err)
			}
		}
	}()
	h, err := upgrader.Listen("tcp", at.HTTP)
	check(err)
	g, err := upgrader.Listen("tcp", at.GRPC)
	check(err)
	shutDown := startBare(h, g)
	check(upgrader.Ready())
	<-upgrader.Exit()
	shutDown()
}
