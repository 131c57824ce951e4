package telemetry_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry"
)

func ExampleAttach() {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	app := lifecycle.New()
	telemetry.Attach(app, telemetry.TracerProvider(provider), telemetry.Flush(provider.Shutdown))
	app.OnClose("db", func(context.Context) error { return nil })
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	app.Shutdown()

	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// start db
	// startup
	// pre-stop
	// drain
	// close db
	// close
	// shutdown
}

func ExampleSampler() {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans),
		sdktrace.WithSampler(telemetry.Sampler(sdktrace.TraceIDRatioBased(0.01))))

	app := lifecycle.New()
	telemetry.Attach(app, telemetry.TracerProvider(provider), telemetry.Flush(provider.Shutdown))
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	app.Shutdown()

	ended := spans.Ended()
	fmt.Println(ended[len(ended)-1].Name())
	// Output: shutdown
}
