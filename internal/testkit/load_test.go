package testkit

import (
	"errors"
	"io"
	"testing"
)

func TestLoadCountsALossAndEndsAtARefusal(t *testing.T) {
	results := []error{nil, io.EOF, nil, io.ErrUnexpectedEOF, ErrRefused}
	load := Begin(1, func(int) Client {
		return func() error {
			next := results[0]
			results = results[1:]
			return next
		}
	})
	Eventually(t, "the refusal", func() bool { return load.Refused.Load() > 0 })
	if err := load.End(); !errors.Is(err, io.EOF) || load.String() != "2 served, 1 refused, 2 lost" {
		t.Errorf("%v, and the first loss is %v", load, err)
	}
}
