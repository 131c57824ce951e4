package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/check/client"
)

// maxTargets bounds the load.
const maxTargets = 16

// targetFlags say what to send, and what must come back.
type targetFlags struct {
	accessFlags
	http1, http2, grpc, files, statuses                list
	ready, method, body, grpcMethod, grpcMessage, text string
}

func (f *targetFlags) define(flags *flagSet) {
	f.accessFlags.define(flags)
	flags.Var(&f.http1, "http", "load this `URL` over HTTP/1.1, or as a stream or WebSocket; may be repeated")
	flags.Var(&f.http2, "http2", "load this `URL` over HTTP/2; may be repeated")
	flags.Var(&f.grpc, "grpc", "load this `ADDR` over gRPC, and watch its health; may be repeated")
	flags.Var(&f.files, "requests", "load every request in this .http `FILE`; may be repeated")
	flags.StringVar(&f.ready, "ready", "", "wait for this `URL` at the start, and time its flip")
	flags.StringVar(&f.method, "method", "", "the HTTP `METHOD` (default GET, or POST with a body)")
	flags.StringVar(&f.body, "body", "", "the HTTP body: `TEXT`, or @FILE; {{$uuid}} is unique to each request")
	flags.StringVar(&f.grpcMethod, "grpc-method", "", "call this `SERVICE/METHOD` instead of the health check")
	flags.StringVar(&f.grpcMessage, "grpc-message", "", "its request: `JSON`, or @FILE with JSON or protobuf's binary form")
	flags.Var(&f.statuses, "expect-status", "a right answer has a status in this `LIST` (default any 2xx, or gRPC's OK)")
	flags.StringVar(&f.text, "expect-text", "", "a right answer has this `TEXT` in its body")
}

// targets returns the targets, and the readiness endpoint or nil.
func (f *targetFlags) targets() (targets []*check.Target, ready *check.Target, err error) {
	if err := f.checkUse(); err != nil {
		return nil, nil, err
	}
	common, err := f.spec()
	if err != nil {
		return nil, nil, err
	}
	common.Protocol = client.HTTP1
	if strings.TrimSpace(f.ready) != "" {
		ready, err = localTarget("--ready", f.ready, common)
		if err != nil {
			return nil, nil, err
		}
	}
	common.Expect.Text = f.text
	common.Expect.Statuses, err = check.ParseStatuses(f.statuses.String())
	if err != nil {
		return nil, nil, fmt.Errorf("--expect-status: %w", err)
	}
	targets, err = f.flagTargets(common)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range f.files {
		more, err := check.ReadRequests(name, common)
		if err != nil {
			return nil, nil, fmt.Errorf("--requests: %w", err)
		}
		targets = append(targets, more...)
	}
	if len(targets) == 0 || len(targets) > maxTargets {
		return nil, nil, fmt.Errorf("want from 1 to %d targets, from --http, --http2, --grpc or --requests", maxTargets)
	}
	return targets, ready, nil
}

// checkUse refuses a flag that no target would use.
func (f *targetFlags) checkUse() error {
	switch {
	case len(f.http1)+len(f.http2) == 0 && f.method+f.body != "":
		return errors.New("--method and --body are for --http and --http2: a gRPC call has --grpc-method and --grpc-message")
	case len(f.grpc) == 0 && f.grpcMethod+f.grpcMessage != "":
		return errors.New("--grpc-method and --grpc-message need --grpc ADDR")
	}
	return nil
}

func (f *targetFlags) flagTargets(common check.Spec) (targets []*check.Target, err error) {
	body := []byte(f.body)
	if name, isFile := strings.CutPrefix(f.body, "@"); isFile {
		body, err = readFlagFile("--body", name)
		if err != nil {
			return nil, err
		}
	}
	message := []byte(strings.TrimSpace(f.grpcMessage))
	if len(message) > 0 && message[0] != '{' {
		message, err = readFlagFile("--grpc-message", strings.TrimPrefix(string(message), "@"))
		if err != nil {
			return nil, err
		}
	}
	for _, kind := range []struct {
		flag     string
		urls     list
		protocol client.Protocol
		method   string
		body     []byte
	}{
		{"--http", f.http1, client.HTTP1, f.method, body},
		{"--http2", f.http2, client.HTTP2, f.method, body},
		{"--grpc", f.grpc, client.GRPC, f.grpcMethod, message},
	} {
		common.Protocol, common.Method, common.Body = kind.protocol, kind.method, kind.body
		for _, url := range kind.urls {
			t, err := localTarget(kind.flag, url, common)
			if err != nil {
				return nil, err
			}
			targets = append(targets, t)
		}
	}
	return targets, nil
}

// localTarget refuses a target that is not on this machine.
func localTarget(flag, url string, s check.Spec) (*check.Target, error) {
	s.URL = url
	t, err := check.NewTarget(s)
	if err == nil {
		err = t.CheckLocal()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return t, nil
}
