package systemd

import (
	"strings"
	"unicode"

	"github.com/lastcall/lastcall/lifecycle"
)

const (
	// maxNamed keeps a status short enough for systemctl's one line.
	maxNamed = 5
	// maxStatus keeps a message well under 4,096 bytes, beyond which systemd drops all of it.
	maxStatus = 1024
)

func describe(now lifecycle.Snapshot, r *reloads) string {
	switch {
	case !now.Serving && now.Phase == lifecycle.PhaseStartup:
		return "starting"
	case !now.Serving:
		return "stopping"
	case r.running > 0:
		return "reloading"
	case r.failure != "":
		return describeHealth(now) + "; " + r.failure
	}
	return describeHealth(now)
}

func describeHealth(now lifecycle.Snapshot) string {
	status := "not ready"
	if now.Ready {
		if !now.Degraded {
			return "ready"
		}
		status = "degraded"
	}
	var failing []string
	for _, p := range now.Parts {
		if p.Err != nil && len(failing) < maxNamed {
			failing = append(failing, p.Name)
		}
	}
	return status + ": " + strings.Join(failing, ", ")
}

// oneLine keeps the second line of an error from being read as a command.
func oneLine(status string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(status[:min(len(status), maxStatus)], ""))
}
