package check

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/check/client"
	"github.com/lastcall/lastcall/internal/check/httpfile"
)

// MaxFile bounds any file that a check reads.
const MaxFile = 4 << 20

// ReadFile reads up to [MaxFile] bytes. An error leaves out the name, which may be a secret that was taken for one.
func ReadFile(name string) ([]byte, error) {
	data, err := readFile(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the file cannot be read: %w", failure.Err)
	}
	if len(data) > MaxFile {
		return nil, fmt.Errorf("the file is larger than %d MiB", MaxFile>>20)
	}
	return data, err
}

func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, MaxFile+1))
}

// ReadRequests returns a target for each request in an .http file. The common spec gives the TLS
// settings, and the headers and expectations that a request does not have itself.
func ReadRequests(name string, common Spec) (targets []*Target, err error) {
	text, err := ReadFile(name)
	if err != nil {
		return nil, err
	}
	parser := httpfile.Parser{LookupEnv: os.LookupEnv, ReadFile: func(included string) ([]byte, error) {
		if !filepath.IsAbs(included) {
			included = filepath.Join(filepath.Dir(name), included)
		}
		return ReadFile(included)
	}}
	requests, err := parser.Parse(string(text))
	if err != nil {
		return nil, err
	}
	common.Secrets = parser.FromEnv
	for _, r := range requests {
		t, err := targetFor(r, common)
		if err == nil {
			err = t.CheckLocal()
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.Line, err)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func targetFor(r httpfile.Request, s Spec) (_ *Target, err error) {
	s.Title, s.URL, s.Body = redactor(s.Secrets).hide(r.Title), r.URL, []byte(r.Body)
	s.Protocol, s.Method = client.HTTP1, cmp.Or(r.Method, http.MethodGet)
	s.Header = append(slices.DeleteFunc(slices.Clone(s.Header), func(common string) bool {
		return slices.ContainsFunc(r.Header, func(own string) bool { return strings.EqualFold(headerName(own), headerName(common)) })
	}), r.Header...)
	switch {
	case r.Method == "GRPC":
		s.Protocol, s.Method = client.GRPC, ""
	case r.Method == "WEBSOCKET":
		s.Method, s.Header = http.MethodGet, append(s.Header, "Upgrade: websocket")
	case strings.HasPrefix(r.Version, "HTTP/2"):
		s.Protocol = client.HTTP2
	case r.Version != "" && !strings.HasPrefix(r.Version, "HTTP/1"):
		return nil, errors.New("want HTTP/1.1 or HTTP/2")
	}
	for name, value := range r.Directives {
		switch {
		case name == "expect-text":
			s.Expect.Text = value
		case name == "expect-status":
			s.Expect.Statuses, err = ParseStatuses(value)
		case strings.HasPrefix(name, "expect"):
			err = errors.New("want @expect-status or @expect-text")
		}
		if err != nil {
			return nil, err
		}
	}
	return NewTarget(s)
}

func headerName(line string) string {
	name, _, _ := strings.Cut(line, ":")
	return strings.TrimSpace(name)
}
