//go:build !linux

package systemd

import (
	"os"
	"time"
)

// Systemd runs only on Linux, so these are never needed elsewhere.

func monotonic() time.Duration { return 0 }

func checkListening(*os.File) error { return nil }
