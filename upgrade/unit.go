package upgrade

import (
	"errors"
	"os"
	"strconv"
)

var errUnitWouldEnd = errors.New("systemd would stop the service when this process exits: " +
	"set Type=notify in the unit, and call systemd.Attach")

// leadsUnit reports whether systemd started this process as the main one of a unit. A process
// that a unit's shell or CI agent started has the same variables, with another process's id.
func leadsUnit() bool {
	if pid, ok := os.LookupEnv("SYSTEMD_EXEC_PID"); ok {
		return pid == strconv.Itoa(os.Getpid())
	}
	return os.Getenv("INVOCATION_ID") != "" && os.Getppid() == 1 // Systemd before 248 sets no id.
}

// unitReadsPIDFile reports whether the unit's PIDFile= is the file at path. Systemd then looks
// there for the next main process.
func unitReadsPIDFile(path string) bool {
	ours, err := os.Stat(path)
	return err == nil && sameFile(os.Getenv("PIDFILE"), ours)
}
