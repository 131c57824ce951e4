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
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// A database is a PostgreSQL server of the test's own. It is down until it is started.
type database struct {
	*process
	t              *testing.T
	dir, addr, url string
	owner          *syscall.Credential
}

func newDatabase(t *testing.T) *database {
	initdb := testkit.Need(t, "initdb", "postgresql")
	dir, err := os.MkdirTemp("", "postgres") // Another user could not enter t.TempDir.
	testkit.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	d := &database{t: t, dir: dir, addr: testaddr.Free(t)}
	d.url = "postgres://test@" + d.addr + "/postgres?sslmode=disable"
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		nobody, err := user.Lookup("nobody")
		testkit.Must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		testkit.Must(t, os.Chown(dir, uid, gid))
		d.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	d.run(initdb, "-D", dir, "-U", "test", "-A", "trust", "--no-sync").wantExit(0)
	return d
}

func (d *database) run(program string, args ...string) *process {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = d.dir, &syscall.SysProcAttr{Credential: d.owner}
	return launch(d.t, cmd)
}

func (d *database) start() {
	host, port, _ := net.SplitHostPort(d.addr)
	p := d.run(testkit.Need(d.t, "postgres", "postgresql"), "-D", d.dir, "-h", host, "-p", port, "-k", "", "-F")
	d.process = p
	// Its children leave its process group, so it has to end them itself.
	d.t.Cleanup(func() {
		_ = p.Process.Signal(syscall.SIGINT)
		p.wantExit(0)
	})
	p.AwaitText("ready to accept connections", 1)
}

// column returns the values of a query with one column of text.
func (d *database) column(query string) []string {
	conn, err := pgx.Connect(d.t.Context(), d.url)
	testkit.Must(d.t, err)
	defer func() { testkit.Must(d.t, conn.Close(d.t.Context())) }()
	rows, _ := conn.Query(d.t.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	testkit.Must(d.t, err)
	return values
}

// A ledger holds the items of the orders that were acknowledged.
type ledger struct {
	acknowledged sync.Map
	placed       atomic.Int64
}

// order begins a load of orders, each for an item of its own.
func (l *ledger) order(ctx context.Context, addr string) *testkit.Load {
	return testkit.Begin(8, func(int) testkit.Client {
		var item string
		post := rig.HTTP1(ctx, addr, func() (string, string) { return "/orders", "item=" + item })
		return func() error {
			item = fmt.Sprint(l.placed.Add(1))
			err := post()
			if err == nil {
				l.acknowledged.Store(item, true)
			} else {
				time.Sleep(10 * time.Millisecond) // Or an outage would be a busy loop.
			}
			return err
		}
	})
}

// audit checks that each acknowledged order is stored once, and returns how many others are.
func (l *ledger) audit(t *testing.T, db *database) (others int) {
	stored := make(map[any]int)
	for _, item := range db.column(`SELECT item FROM orders`) {
		stored[item]++
	}
	others = len(stored)
	for item := range l.acknowledged.Range {
		others--
		if stored[item] != 1 {
			t.Errorf("order %s was acknowledged, and is stored %d times", item, stored[item])
		}
	}
	t.Logf("%d orders are stored, %d of them unacknowledged", len(stored), others)
	return others
}

func TestPostgresStartsLateAndRestarts(t *testing.T) {
	const interval = 300 * time.Millisecond
	db := newDatabase(t)
	var replicas [2]*service // One of them finds the schema made.
	for i := range replicas {
		s := newService(t, orders, "DATABASE_URL="+db.url, "LASTCALL_CHECK_INTERVAL="+interval.String())
		s.process, replicas[i] = launch(t, s.command()), s
		s.AwaitText("retrying", 1)
		s.awaitReadiness(http.StatusServiceUnavailable)
		if live, public := statusOf(s.admin+"/livez"), statusOf(s.public+"/"); live != http.StatusOK || public != 0 {
			t.Errorf("before the database is up, liveness is %d and the public port answers %d", live, public)
		}
	}
	db.start()
	for _, s := range replicas {
		s.awaitReadiness(http.StatusOK)
	}
	replicas[1].stop(0)

	s, book := replicas[0], new(ledger)
	load := book.order(t.Context(), s.public)
	for range 2 {
		awaitServed(t, 200, load)
		failures, wentDown := strings.Count(s.Output(), "restarting"), time.Now()
		db.Signal(syscall.SIGINT)
		s.awaitReadiness(http.StatusServiceUnavailable)
		if after := time.Since(wentDown); after < 2*interval {
			t.Errorf("readiness went after %v, too soon for three pings", after)
		}
		db.wantExit(0)
		testkit.Eventually(t, "the worker to fail", func() bool { return strings.Count(s.Output(), "restarting") > failures })
		if got := statusOf(s.admin + "/livez"); got != http.StatusOK {
			t.Errorf("liveness is %d while the database is down", got)
		}
		db.start()
		s.awaitReadiness(http.StatusOK)
	}
	awaitServed(t, 200, load)
	if err := load.End(); err == nil || !strings.HasPrefix(err.Error(), "503") || load.Refused.Load() > 0 {
		t.Errorf("the outage gave %v and %d refusals, want only 503", err, load.Refused.Load())
	}
	testkit.Eventually(t, "the worker to catch up", func() bool { return len(db.column(`SELECT id FROM orders WHERE NOT shipped`)) == 0 })
	s.stop(0)
	book.audit(t, db) // An order may have been committed just as the database went.
}

func TestPostgres(t *testing.T) {
	db := newDatabase(t)
	db.start()
	t.Run("acknowledged orders are stored once", func(t *testing.T) {
		book := new(ledger)
		s := newService(t, orders, "DATABASE_URL="+db.url+"&application_name=orders")
		for range 5 {
			s.start()
			ctx, exited := context.WithCancel(t.Context())
			load := book.order(ctx, s.public)
			awaitServed(t, 200, load)
			s.stop(0)
			exited()
			testkit.Must(t, load.End())
			testkit.Eventually(t, "the connections to go", func() bool {
				return len(db.column(`SELECT state FROM pg_stat_activity WHERE application_name = 'orders'`)) == 0
			})
		}
		// The kernel would close them too, but PostgreSQL counts that as abandoning them.
		if n := db.column(`SELECT sum(sessions_abandoned)::text FROM pg_stat_database`)[0]; n != "0" {
			t.Errorf("%s sessions were dropped and not closed", n)
		}
		if n := book.audit(t, db); n != 0 {
			t.Errorf("%d orders are stored and were never acknowledged", n)
		}
	})

	t.Run("a replica waits for another's migration", func(t *testing.T) {
		other, err := pgx.Connect(t.Context(), db.url)
		testkit.Must(t, err)
		_, err = other.Exec(t.Context(), `SELECT pg_advisory_lock(hashtext('orders schema'))`)
		testkit.Must(t, err)
		s := newService(t, orders, "DATABASE_URL="+db.url)
		s.process = launch(t, s.command())
		testkit.Eventually(t, "a wait for the lock", func() bool { return len(db.column(`SELECT pid FROM pg_locks WHERE NOT granted`)) == 1 })
		s.awaitReadiness(http.StatusServiceUnavailable)
		if got := statusOf(s.public + "/"); got != 0 {
			t.Errorf("before the migration the public port answers %d", got)
		}
		testkit.Must(t, other.Close(t.Context()))
		s.awaitReadiness(http.StatusOK)
		s.stop(0)
	})

	t.Run("a wrong setting is not retried", func(t *testing.T) {
		for url, want := range map[string]string{
			strings.Replace(db.url, "test@", "stranger@", 1):        "SQLSTATE 28000",
			strings.Replace(db.url, "/postgres?", "/elsewhere?", 1): "SQLSTATE 3D000",
			db.url + "&connect_timeout=soon":                        "cannot parse",
		} {
			p := launch(t, newService(t, orders, "DATABASE_URL="+url).command())
			p.wantExit(1)
			p.WantText(want)
			if strings.Contains(p.Output(), "retrying") {
				t.Errorf("%s was tried again", url)
			}
		}
	})

	t.Run("a connection that is never returned", func(t *testing.T) {
		app := lifecycle.New(lifecycle.Timeout(lifecycle.PhaseClose, 500*time.Millisecond), lifecycle.Logger(slog.New(slog.DiscardHandler)))
		pool := lifecycle.Open(app, "db",
			func(ctx context.Context) (*pgxpool.Pool, error) { return pgxpool.New(ctx, db.url) },
			func(_ context.Context, p *pgxpool.Pool) error { p.Close(); return nil })
		h := lifecycletest.Start(t, app)
		p, _ := pool.Lookup()
		leaked, err := p.Acquire(t.Context())
		testkit.Must(t, err)
		defer leaked.Release()
		report := h.Stop()
		if !errors.Is(report.Err(), lifecycle.ErrAbandoned) || !strings.Contains(report.Failures[0].Stack, "pgxpool.(*Pool).Close") {
			t.Errorf("%v", report)
		}
	})
}
