//go:build linux

package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/trial"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestMain(m *testing.M) { trial.MainWithJobs(m, main, open) }

// startPostgres makes the test a parallel one, and returns the URL of a new database.
func startPostgres(t *testing.T) string {
	testkit.Slow(t)
	t.Parallel()
	initdb, postgres := testkit.Need(t, "initdb", "Debian's postgresql"), testkit.Need(t, "postgres", "Debian's postgresql")
	dir, err := os.MkdirTemp("", "postgres") // Another user could not enter t.TempDir.
	testkit.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var owner *syscall.Credential
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		const nobody = 65534
		owner = &syscall.Credential{Uid: nobody, Gid: nobody}
		testkit.Must(t, os.Chown(dir, nobody, nobody))
	}
	run := func(program string, args ...string) *testkit.Process {
		cmd := exec.Command(program, append(args, "-D", dir)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
		return testkit.Start(t, cmd)
	}
	run(initdb, "-U", "test", "-A", "trust", "--no-sync").WantExit()
	addr := testaddr.Free(t)
	host, port, _ := net.SplitHostPort(addr)
	hba := filepath.Join(dir, "pg_hba.conf")
	testkit.Must(t, os.WriteFile(hba, []byte("host all all 127.0.0.0/8 trust\n"), 0o600))
	server := run(postgres, "-h", host, "-p", port, "-k", "", "-F")
	t.Cleanup(func() { server.Signal(syscall.SIGINT); server.WantExit() }) // It has to end its children itself.
	server.AwaitText("ready to accept connections", 1)
	return "postgres://test@" + addr + "/postgres?sslmode=disable"
}

func execute(t *testing.T, url, statement string) {
	t.Helper()
	admin, err := pgx.Connect(t.Context(), url)
	testkit.Must(t, err)
	_, err = admin.Exec(t.Context(), statement)
	testkit.Must(t, errors.Join(err, admin.Close(t.Context())))
}

func TestEachDueRunIsMadeOnce(t *testing.T) {
	url := startPostgres(t)
	trial.RollJobs(t, "DATABASE_URL="+url, func() (mend func()) {
		execute(t, url, "ALTER TABLE job_runs RENAME last_run TO hidden")
		return func() { execute(t, url, "ALTER TABLE job_runs RENAME hidden TO last_run") }
	})
}

func TestStandbyLeadsWhenTheHolderFallsSilent(t *testing.T) {
	t.Logf("the standby led after %v", trial.SilenceLeader(t, "DATABASE_URL="+startPostgres(t)))
}

func TestLockIsHandedOverLostAndWonAgain(t *testing.T) {
	url := startPostgres(t)
	leader, gap := trial.HandOverLease(t, "DATABASE_URL="+url)
	t.Logf("there was no leader for %v", time.Duration(gap))

	execute(t, url, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND objid = 1")
	leader.AwaitText("lost the lease", 1)
	leader.AwaitText("work began", 2)

	// The pings must keep the session from being ended as idle.
	time.Sleep(11 * time.Second)
	if n := strings.Count(leader.Output(), "work ended"); n != 1 {
		t.Errorf("the work has ended %d times", n)
	}
	leader.Signal(syscall.SIGTERM)
	leader.WantExit()
}
