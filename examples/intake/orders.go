package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	_ "modernc.org/sqlite"
)

const (
	poolSize  = 4
	queueSize = 128
	maxID     = 64
	// pricing stands in for a call to another service, which is why orders are not stored in the handler.
	pricing = 200 * time.Millisecond
)

func openDatabase(ctx context.Context, path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer.
	if _, err := db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY)`); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// A pool stores the orders in its queue.
type pool struct {
	db      *sql.DB
	logger  *zap.Logger
	queue   chan string
	running sync.WaitGroup
}

func newPool(db *sql.DB, logger *zap.Logger) *pool {
	return &pool{db: db, logger: logger, queue: make(chan string, queueSize)}
}

func (p *pool) Start() {
	for range poolSize {
		p.running.Go(p.storeOrders)
	}
}

// Stop returns once the queue is empty. Nothing may be added from the moment that it is called.
func (p *pool) Stop() {
	close(p.queue)
	p.running.Wait()
}

func (p *pool) storeOrders() {
	for id := range p.queue {
		time.Sleep(pricing)
		if _, err := p.db.Exec(`INSERT OR IGNORE INTO orders VALUES (?)`, id); err != nil {
			p.logger.Error("order not stored", zap.String("id", id), zap.Error(err))
		}
	}
}

func takeOrder(p *pool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("id")
		if id == "" || len(id) > maxID {
			http.Error(w, "id: want 1 to 64 bytes", http.StatusBadRequest)
			return
		}
		select {
		case p.queue <- id:
			w.WriteHeader(http.StatusAccepted)
		case <-r.Context().Done():
			http.Error(w, "the queue is full", http.StatusServiceUnavailable)
		}
	}
}

func pingDatabase(db *sql.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if db.PingContext(r.Context()) != nil {
			http.Error(w, "the database is unavailable", http.StatusServiceUnavailable)
		}
	}
}
