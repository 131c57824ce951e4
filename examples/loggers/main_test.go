package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestLinesKeepTheirLevelAndFields(t *testing.T) {
	for name, newApp := range recipes {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			app := newApp(&out)
			lifecycle.Defer(app, "db", func() error { return errors.New("disk full") })
			testkit.Must(t, app.Start(t.Context()))
			app.Warn(errors.New("low on memory"))
			app.Shutdown()

			var lines []string
			for text := range bytes.Lines(out.Bytes()) {
				var line struct {
					Level, Msg, Message, Part, Error, Stacktrace string
					ExitCode                                     int `json:"exit_code"`
				}
				testkit.Must(t, json.Unmarshal(text, &line))
				level := strings.TrimSuffix(line.Level, "ing") // Logrus says "warning".
				if level == "debug" || line.Stacktrace != "" {
					t.Errorf("unwanted: %s", text)
				}
				lines = append(lines, fmt.Sprintf("%s|%s|%s|%s|%d", level, cmp.Or(line.Msg, line.Message), line.Part, line.Error, line.ExitCode))
			}
			for _, want := range []string{"info|ready|||0", "warn|warning||low on memory|0", "error|failed|db|disk full|0", "info|stopped|||1"} {
				if !slices.Contains(lines, want) {
					t.Errorf("no line is %q:\n%s", want, &out)
				}
			}
		})
	}
}
