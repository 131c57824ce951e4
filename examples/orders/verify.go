package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
)

// verify reads one item from each line, and fails unless every one has been ordered.
// It is the command for "lastcall check --verify".
func verify(ctx context.Context, items io.Reader) (err error) {
	s, err := openStore(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStore(ctx, s)) }()
	if _, err := migrate(ctx, s); err != nil {
		return err
	}
	missing, lines := 0, bufio.NewScanner(items)
	for lines.Scan() {
		var id string
		err := s.db.QueryRowContext(ctx, `SELECT id FROM orders WHERE item = $1`, lines.Text()).Scan(&id)
		if errors.Is(err, sql.ErrNoRows) {
			missing++
		} else if err != nil {
			return err
		}
	}
	if missing > 0 {
		return fmt.Errorf("%d orders are missing", missing)
	}
	return lines.Err()
}
