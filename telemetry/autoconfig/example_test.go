package autoconfig_test

import (
	"context"
	"fmt"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

func ExampleAttach() {
	app := lifecycle.New()
	providers := autoconfig.Attach(app, "orders")
	defer app.Shutdown()

	// With no OTEL_* variable set, the providers cost nothing.
	_, span := providers.TracerProvider.Tracer("orders").Start(context.Background(), "checkout")
	defer span.End()
	fmt.Println("recording:", span.IsRecording())
	// Output: recording: false
}
