package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// schema belongs among a service's migrations. This example has none, so each connection sees to
// it, under a lock of its own, since two sessions cannot create one table at once.
const schema = `SELECT pg_advisory_xact_lock(hashtext('job_runs'));
	CREATE TABLE IF NOT EXISTS job_runs (job TEXT PRIMARY KEY, last_run TIMESTAMPTZ NOT NULL)`

// A jobTable is a lifecycle.JobStore. It connects for each call, since calls are rare. A service
// would use its pool, and name that in the job's After.
type jobTable struct{ url string }

func (t jobTable) LastRun(ctx context.Context, job string) (at time.Time, err error) {
	err = t.use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT last_run FROM job_runs WHERE job = $1`, job).Scan(&at)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return time.Time{}, nil
	}
	return at, err
}

func (t jobTable) SetLastRun(ctx context.Context, job string, at time.Time) error {
	return t.use(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `INSERT INTO job_runs VALUES ($1, $2) ON CONFLICT (job) DO UPDATE SET last_run = $2`, job, at)
		return err
	})
}

func (t jobTable) use(ctx context.Context, query func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, t.url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // The query has had its answer by then.
	if _, err := conn.Exec(ctx, schema); err != nil {
		return err
	}
	return query(conn)
}
