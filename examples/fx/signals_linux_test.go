package main

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/fx"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestMain(m *testing.M) {
	if os.Getenv("HTTP_ADDR") == "127.0.0.1:0" { // The test below has started this binary as the example.
		main()
		return
	}
	m.Run()
}

func TestStartLimitOfFxCoversTheApps(t *testing.T) {
	if limit := fx.New(module(lifecycle.New()), fx.NopLogger).StartTimeout(); limit <= startLimit {
		t.Errorf("fx gives up after %v", limit)
	}
}

func TestRealSignalsReloadAndStopUnderLoad(t *testing.T) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "HTTP_ADDR=127.0.0.1:0")
	p := testkit.Start(t, cmd)
	p.AwaitText("listening part=web", 1) // The app's lines and fx's come in no fixed order.
	p.AwaitText("RUNNING", 1)
	url := "http://" + regexp.MustCompile(`listening part=web addr=(\S+)`).FindStringSubmatch(p.Output())[1]

	load := testkit.Begin(4, func(i int) testkit.Client {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
		return func() error {
			// A body that cannot be read again keeps the client from repeating a request.
			resp, err := client.Post(url, "text/plain", io.MultiReader(strings.NewReader("tea")))
			if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
				return testkit.ErrRefused
			}
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = io.Copy(io.Discard, resp.Body)
			return err
		}
	})
	p.Signal(syscall.SIGHUP)
	p.AwaitText("INFO reloaded", 1)
	if !load.Await(100) {
		t.Error("the load never got going")
	}
	p.Signal(syscall.SIGTERM)
	p.WantExit()
	p.WantText("exit_code=0")
	load.WantNoLoss(t)
}
