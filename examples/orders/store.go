package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/lifecycle"
)

const maxItem = 200

var errBadItem = errors.New("item: want 1 to 200 bytes of text")

// A store keeps orders in PostgreSQL if DATABASE_URL is set, and otherwise in a SQLite
// file. Unless DATABASE_FILE names that file, it lasts only as long as the process.
type store struct {
	db      *sql.DB
	pings   *sql.DB // The check has its own pool, which no burst of requests can use up.
	shared  bool    // Other replicas use the same database.
	scratch string
}

func openStore(ctx context.Context) (_ *store, err error) {
	s := new(store)
	driver, source, conns := "pgx", env("DATABASE_URL", ""), 16
	s.shared = source != ""
	if !s.shared {
		file := env("DATABASE_FILE", "")
		if file == "" {
			s.scratch, err = os.MkdirTemp("", "orders")
			if err != nil {
				return nil, err
			}
			file = filepath.Join(s.scratch, "orders.db")
		}
		driver, source, conns = "sqlite", file+"?_pragma=journal_mode(wal)&_pragma=busy_timeout(5000)", 1
	}
	s.db, err = sql.Open(driver, source)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.scratch))
	}
	s.pings, err = sql.Open(driver, source)
	if err != nil {
		return nil, errors.Join(err, s.db.Close(), os.RemoveAll(s.scratch))
	}
	s.db.SetMaxOpenConns(conns)
	s.db.SetMaxIdleConns(conns)
	if err := s.ping(ctx); err != nil { // Open does not connect.
		return nil, errors.Join(finalIfHopeless(err), closeStore(ctx, s)) // The app closes only what opened.
	}
	return s, nil
}

// finalIfHopeless marks the errors that no wait will cure: a bad URL, or PostgreSQL's
// classes for bad credentials, an unknown database and bad SQL.
func finalIfHopeless(err error) error {
	_, hopeless := errors.AsType[*pgconn.ParseConfigError](err)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		hopeless = slices.ContainsFunc([]string{"28", "3D", "42"}, func(class string) bool { return strings.HasPrefix(refusal.Code, class) })
	}
	if hopeless {
		return lifecycle.Final(err)
	}
	return err
}

func closeStore(_ context.Context, s *store) error {
	return errors.Join(s.db.Close(), s.pings.Close(), os.RemoveAll(s.scratch))
}

func (s *store) ping(ctx context.Context) error { return s.pings.PingContext(ctx) }

func (s *store) place(ctx context.Context, item string) (*Order, error) {
	item = strings.TrimSpace(item)
	if item == "" || len(item) > maxItem || !utf8.ValidString(item) || strings.ContainsRune(item, 0) {
		return nil, errBadItem
	}
	o := &Order{Id: rand.Text(), Item: item}
	_, err := s.db.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2, FALSE)`, o.Id, o.Item)
	return o, err
}

func (s *store) get(ctx context.Context, id string) (*Order, error) {
	o := &Order{Id: id}
	return o, s.db.QueryRowContext(ctx, `SELECT item, shipped FROM orders WHERE id = $1`, id).Scan(&o.Item, &o.Shipped)
}

// shipOne reports whether there was an order to ship.
func (s *store) shipOne(ctx context.Context) (bool, error) {
	result, err := s.db.ExecContext(ctx, `UPDATE orders SET shipped = TRUE WHERE id = (SELECT min(id) FROM orders WHERE NOT shipped)`)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

func (s *store) totals(ctx context.Context) (*Totals, error) {
	t := new(Totals)
	return t, s.db.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE shipped) FROM orders`).Scan(&t.Placed, &t.Shipped)
}
