// Pglock runs work on one replica only, which is the one that holds a PostgreSQL advisory lock.
// The same database remembers when its daily job last ran. It needs PostgreSQL 14 or later.
//
// Start it twice with the same DATABASE_URL, and stop the one that leads.
package main

import (
	"os"
	"time"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	lock, store := open()
	app := lifecycle.New()
	leader := app.Lease("leader", lock)
	app.Worker("billing", demo.Lead, lifecycle.WhileHolding(leader))
	app.Every("report", 24*time.Hour, demo.Report, lifecycle.WhileHolding(leader), lifecycle.Remember(store))
	app.Main()
}

func open() (lifecycle.Lease, lifecycle.JobStore) {
	url := os.Getenv("DATABASE_URL")
	return &advisoryLock{url: url, key: 1}, jobTable{url}
}
