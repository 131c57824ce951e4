package lifecycle

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestURLsLoseTheirSecretsInAllThatIsWritten(t *testing.T) {
	leak := &url.Error{Op: "Get", URL: "https://bob:SECRET@api.test/v1?key=SECRET", Err: io.EOF}
	fail := func(context.Context) error { return leak }
	var log, observed strings.Builder
	path := filepath.Join(t.TempDir(), "termination-log")
	bubble(t, func(t *testing.T, r *rig) {
		r.Observe(func(_ context.Context, e Event) error {
			_, err := fmt.Fprintf(&observed, "%+v\n", e)
			return err
		})
		r.pool("cache", fail, succeed, Optional(), Retry())
		db := r.pool("db", succeed, fail)
		r.Worker("relay", fail, Optional(), RestartForever())
		r.mustStart()
		db.SetHealth(leak)
		time.Sleep(time.Second)
		r.Stop(leak)
		report := r.Shutdown()
		wantText(t, report.Err().Error(), leak.Error())

		message, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{log.String(), observed.String(), string(message), report.String()} {
			wantText(t, text, "https://api.test/v1")
			if strings.Contains(text, "SECRET") {
				t.Errorf("the secret is in:\n%s", text)
			}
		}
	}, Logger(slog.New(slog.NewJSONHandler(&log, nil))), TerminationLog(path))
}
