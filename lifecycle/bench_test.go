package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
)

func BenchmarkStartOfTenThousandParts(b *testing.B) {
	for _, chained := range []bool{false, true} {
		b.Run(fmt.Sprint("chained=", chained), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				app := New(Logger(slog.New(slog.DiscardHandler)))
				var after PartOption
				for i := range 5000 {
					pool := Open(app, fmt.Sprint("pool ", i), func(context.Context) (int, error) { return i, nil }, nil, after)
					if chained {
						after = After(pool)
					}
					worker := app.Worker(fmt.Sprint("worker ", i), works(1<<60), after)
					if chained {
						after = After(worker)
					}
				}
				b.StartTimer()
				if err := app.Start(b.Context()); err != nil {
					b.Fatal(err)
				}
				b.StopTimer()
				app.Shutdown()
				b.StartTimer()
			}
		})
	}
}
