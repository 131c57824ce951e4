package main

import (
	"context"
	"fmt"
)

// migrations only ever grows. Each must suit the release before it, which is still serving.
var migrations = []string{
	`CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT NOT NULL, shipped BOOLEAN NOT NULL)`,
	`CREATE INDEX IF NOT EXISTS unshipped ON orders (id) WHERE NOT shipped`,
}

// migrate brings the schema up to date, and returns its version. It is one transaction, so a
// stop or a lost connection leaves nothing half done.
func migrate(ctx context.Context, s *store) (version int, err error) {
	defer func() { err = finalIfHopeless(err) }()
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after a commit.

	if s.shared { // Replicas that start together take turns.
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('orders schema'))`); err != nil {
			return 0, err
		}
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)`); err != nil {
		return 0, err
	}
	if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM migrations`).Scan(&version); err != nil {
		return 0, err
	}
	for ; version < len(migrations); version++ {
		if _, err := tx.ExecContext(ctx, migrations[version]); err != nil {
			return 0, fmt.Errorf("migration %d: %w", version+1, err)
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO migrations VALUES ($1)`, version+1); err != nil {
			return 0, err
		}
	}
	return version, tx.Commit()
}
