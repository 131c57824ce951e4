package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/check/client"
)

const probeHelp = `Usage: lastcall probe [flags] URL
       lastcall probe [flags] --grpc ADDR

Exits 0 for an HTTP status of 2xx or for gRPC's SERVING, and otherwise 1.

`

type probeFlags struct {
	*flagSet
	accessFlags
	grpc, service string
	timeout       time.Duration
}

// runProbe returns 1 for bad usage too, since Docker reserves 2.
func runProbe(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	f := &probeFlags{flagSet: newFlagSet("probe")}
	f.define(f.flagSet)
	f.StringVar(&f.grpc, "grpc", "", "ask the gRPC health service at `ADDR`")
	f.StringVar(&f.service, "service", "", "the `NAME` to ask it about")
	f.DurationVar(&f.timeout, "timeout", 5*time.Second, "give up after `D`")
	target, err := f.target(args)
	if err != nil {
		return f.explain(err, probeHelp, 1, stdout, stderr)
	}

	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	err = target.Probe(ctx, strings.TrimSpace(f.service))
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("no answer within %v", f.timeout)
	}
	printTo(stderr, fmt.Sprintf("%s: %v\n", target.Name, err))
	return 1
}

// target takes flags on both sides of the URL.
func (f *probeFlags) target(args []string) (*check.Target, error) {
	var urls []string
	for {
		rest, err := f.parse(args)
		if err != nil {
			return nil, err
		}
		if len(rest) == 0 {
			break
		}
		if rest[0] != "--" {
			urls = append(urls, rest[0])
		}
		args = rest[1:]
	}
	s, err := f.spec()
	switch {
	case err != nil:
		return nil, err
	case f.timeout <= 0:
		return nil, errors.New("--timeout must be positive")
	case f.grpc != "" && len(urls) == 0:
		s.Protocol, s.URL = client.GRPC, f.grpc
	case f.grpc == "" && len(urls) == 1:
		s.Protocol, s.URL = client.HTTP1, urls[0]
	default:
		return nil, errors.New("want one URL, or --grpc ADDR")
	}
	return check.NewTarget(s)
}
