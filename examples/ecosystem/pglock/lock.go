package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lastcall/lastcall/lifecycle"
)

// A holder that is cut off knows so after pingPause and answerLimit together. That must be well
// before PostgreSQL ends its session, after sessionLimit, and so lets a standby have the lock.
const (
	pingPause    = time.Second
	answerLimit  = 3 * time.Second
	sessionLimit = "10s"
)

// An advisoryLock belongs to one session, so it has a connection of its own. That must not go
// through a pooler that shares sessions, such as PgBouncer in transaction mode.
type advisoryLock struct {
	url  string
	key  int64
	conn *pgx.Conn
}

// Acquire asks again and again instead of waiting inside PostgreSQL. A session that waited there
// could still win the lock after its client had given up.
func (l *advisoryLock) Acquire(ctx context.Context) error {
	config, err := pgx.ParseConfig(l.url)
	if err != nil {
		return lifecycle.Final(err)
	}
	config.ConnectTimeout = answerLimit
	// Without this, the session of a node that has fallen silent would hold the lock for hours.
	config.RuntimeParams["idle_session_timeout"] = sessionLimit
	l.conn, err = pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	for {
		won, err := l.try(ctx)
		if err != nil {
			return errors.Join(err, l.conn.Close(ctx))
		}
		if won {
			return nil
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done(): // The next query fails.
		}
	}
}

func (l *advisoryLock) try(ctx context.Context) (won bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	err = l.conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1)", l.key).Scan(&won)
	return won, err
}

// Keep hears at once if PostgreSQL ends the session, and within 4 s if it falls silent.
func (l *advisoryLock) Keep(ctx context.Context) error {
	for {
		// No notification comes. Waiting for one is a way to read from the connection.
		idle, cancel := context.WithTimeout(ctx, pingPause)
		_, err := l.conn.WaitForNotification(idle)
		cancel()
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		ping, cancel := context.WithTimeout(ctx, answerLimit)
		err = l.conn.Ping(ping)
		cancel()
		if err != nil {
			return err
		}
	}
}

// Release ends the session, and the lock with it.
func (l *advisoryLock) Release(ctx context.Context) error { return l.conn.Close(ctx) }
