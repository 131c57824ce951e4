// Intake has the shape of a service that was written without lastcall: a cobra command, zap, its
// own tracer provider and gRPC health server, probes on its own paths, and a pool of goroutines
// that stores orders after they have been acknowledged. Only serve.go knows of the library.
package main

import (
	"bufio"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

type config struct {
	database, httpAddr, grpcAddr, traceURL string
}

func main() {
	var c config
	root := &cobra.Command{Use: "intake", SilenceUsage: true}
	root.PersistentFlags().StringVar(&c.database, "db", "intake.db", "the SQLite file")

	serveCommand := &cobra.Command{Use: "serve", Short: "Take orders", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return serve(c) }}
	serveCommand.Flags().StringVar(&c.httpAddr, "http", "127.0.0.1:8080", "the address for orders and probes")
	serveCommand.Flags().StringVar(&c.grpcAddr, "grpc", "127.0.0.1:9090", "the address for gRPC")
	serveCommand.Flags().StringVar(&c.traceURL, "traces", "", "the OTLP URL that traces go to")

	root.AddCommand(serveCommand, &cobra.Command{
		Use: "audit", Short: "Fail unless each order on the standard input is stored", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return audit(cmd, c) },
	})
	if root.Execute() != nil {
		os.Exit(1)
	}
}

func audit(cmd *cobra.Command, c config) error {
	db, err := openDatabase(cmd.Context(), c.database)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	given, stored := 0, 0
	ids := bufio.NewScanner(cmd.InOrStdin())
	for ids.Scan() {
		var found int
		if err := db.QueryRowContext(cmd.Context(), `SELECT count(*) FROM orders WHERE id = ?`, ids.Text()).Scan(&found); err != nil {
			return err
		}
		given++
		stored += found
	}
	if stored < given {
		return fmt.Errorf("%d of %d orders are missing", given-stored, given)
	}
	return ids.Err()
}
