package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// A database is a PostgreSQL server of the test's own.
type database struct {
	*process
	t              *testing.T
	dir, addr, url string
	owner          *syscall.Credential
}

func newDatabase(t *testing.T) *database {
	initdb := need(t, "initdb", "postgresql")
	dir, err := os.MkdirTemp("", "postgres") // Another user could not enter t.TempDir.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	d := &database{t: t, dir: dir, addr: freeAddr(t)}
	d.url = "postgres://test@" + d.addr + "/postgres?sslmode=disable"
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		must(t, os.Chown(dir, uid, gid))
		d.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	d.run(initdb, "-D", dir, "-U", "test", "-A", "trust", "--no-sync").wantExit(0)
	d.start()
	return d
}

func (d *database) run(program string, args ...string) *process {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = d.dir, &syscall.SysProcAttr{Credential: d.owner}
	return launch(d.t, cmd)
}

func (d *database) start() {
	host, port, _ := net.SplitHostPort(d.addr)
	p := d.run(need(d.t, "postgres", "postgresql"), "-D", d.dir, "-h", host, "-p", port, "-k", "", "-F")
	d.process = p
	// Its children leave its process group, so it has to end them itself.
	d.t.Cleanup(func() {
		_ = p.Process.Signal(syscall.SIGINT)
		p.wantExit(0)
	})
	p.awaitText("ready to accept connections")
}

// column returns the values of a query with one column of text.
func (d *database) column(query string) []string {
	conn, err := pgx.Connect(d.t.Context(), d.url)
	must(d.t, err)
	defer func() { must(d.t, conn.Close(d.t.Context())) }()
	rows, _ := conn.Query(d.t.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(d.t, err)
	return values
}

func TestPostgres(t *testing.T) {
	db := newDatabase(t)
	t.Run("acknowledged orders are stored once", func(t *testing.T) {
		var acknowledged sync.Map
		s := newService(t, orders, "DATABASE_URL="+db.url+"&application_name=orders")
		for stop := range 5 {
			s.start()
			ctx, exited := context.WithCancel(t.Context())
			load := rig.Begin(8, func(client int) rig.Client {
				var n int
				item := func() string { return fmt.Sprint(stop, "-", client, "-", n) }
				post := rig.HTTP1(ctx, s.public, func() (string, string) { return "/orders", "item=" + item() })
				return func() error {
					n++
					err := post()
					if err == nil {
						acknowledged.Store(item(), true)
					}
					return err
				}
			})
			awaitServed(t, 200, load)
			s.stop(0)
			exited()
			must(t, load.End())
			eventually(t, "the connections to go", func() bool {
				return len(db.column(`SELECT state FROM pg_stat_activity WHERE application_name = 'orders'`)) == 0
			})
		}
		// The kernel would close them too, but PostgreSQL counts that as abandoning them.
		if n := db.column(`SELECT sum(sessions_abandoned)::text FROM pg_stat_database`)[0]; n != "0" {
			t.Errorf("%s sessions were dropped and not closed", n)
		}
		stored := db.column(`SELECT item FROM orders`)
		for _, item := range stored {
			if _, ok := acknowledged.LoadAndDelete(item); !ok {
				t.Errorf("order %s is stored twice, or was never acknowledged", item)
			}
		}
		for item := range acknowledged.Range {
			t.Errorf("order %s was acknowledged and is not stored", item)
		}
		t.Logf("%d orders", len(stored))
	})

	t.Run("a connection that is never returned", func(t *testing.T) {
		app := lifecycle.New(lifecycle.Timeout(lifecycle.PhaseClose, 500*time.Millisecond), lifecycle.Logger(slog.New(slog.DiscardHandler)))
		pool := lifecycle.Open(app, "db",
			func(ctx context.Context) (*pgxpool.Pool, error) { return pgxpool.New(ctx, db.url) },
			func(_ context.Context, p *pgxpool.Pool) error { p.Close(); return nil })
		h := lifecycletest.Start(t, app)
		p, _ := pool.Lookup()
		leaked, err := p.Acquire(t.Context())
		must(t, err)
		defer leaked.Release()
		report := h.Stop()
		if !errors.Is(report.Err(), lifecycle.ErrAbandoned) || !strings.Contains(report.Failures[0].Stack, "pgxpool.(*Pool).Close") {
			t.Errorf("%v", report)
		}
	})

	s := newService(t, orders, "DATABASE_URL="+db.url, "LASTCALL_CHECK_INTERVAL=50ms").start()
	db.signal(syscall.SIGINT)
	s.awaitReadiness(http.StatusServiceUnavailable)
	if got := statusOf(s.admin + "/livez"); got != http.StatusOK {
		t.Errorf("liveness is %d while the database is down", got)
	}
	db.wantExit(0)
	db.start()
	s.awaitReadiness(http.StatusOK)
	s.stop(0)
}
