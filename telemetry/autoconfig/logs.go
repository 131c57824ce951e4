package autoconfig

import (
	"context"
	"log/slog"
	"math"
	"net/url"
	"os"

	"go.opentelemetry.io/contrib/bridges/otelslog"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lastcall/lastcall/internal/door"
)

const scope = "github.com/lastcall/lastcall/telemetry/autoconfig"

// These are the specification's defaults, and the most that a variable may ask for. The SDK
// allocates a queue's every slot at once.
const (
	defaultLogQueue = 2048
	defaultLogBatch = 512
	maxLogQueue     = 1 << 20
)

func (s *setup) setUpLogs(ctx context.Context, res *resource.Resource, exporters []exporter, env env) {
	if len(exporters) == 0 {
		return
	}
	size := env.number("OTEL_BLRP_MAX_QUEUE_SIZE", 1, maxLogQueue)
	env.number("OTEL_BLRP_MAX_EXPORT_BATCH_SIZE", 1, maxLogQueue)
	env.number("OTEL_BLRP_SCHEDULE_DELAY", 1, math.MaxInt32)
	env.number("OTEL_BLRP_EXPORT_TIMEOUT", 1, math.MaxInt32)

	var printed []slog.Handler
	var program, own []sdklog.LoggerProviderOption
	for _, e := range exporters {
		if e == console {
			printed = append(printed, slog.NewJSONHandler(os.Stdout, nil))
			program = append(program, sdklog.WithProcessor(logPrinter{printed[0]}))
			continue
		}
		first, err := newLogExporter(ctx, e)
		if err != nil {
			s.warnOfExporter(signalLogs, e, err)
			continue
		}
		program = append(program, sdklog.WithProcessor(newLogQueue(first, "the program's", size, s.app.Warn)))

		second, err := newLogExporter(ctx, e)
		if err != nil {
			s.warnOfExporter(signalLogs, e, err)
			continue
		}
		own = append(own, sdklog.WithProcessor(newLogQueue(second, "the app's own", defaultLogQueue, s.app.Warn, sdklog.WithExportMaxBatchSize(defaultLogBatch))))
	}
	if len(program) == 0 {
		return
	}
	start := func(opts []sdklog.LoggerProviderOption) (*sdklog.LoggerProvider, slog.Handler) {
		p := sdklog.NewLoggerProvider(append(opts, sdklog.WithResource(res))...)
		s.app.OnFlush(p.Shutdown)
		bridge := flatLines{bridge: otelslog.NewHandler(scope, otelslog.WithLoggerProvider(p))}
		return p, slog.NewMultiHandler(append([]slog.Handler{bridge}, printed...)...)
	}
	provider, lines := start(program)
	_, ownLines := start(own)
	s.LoggerProvider, s.LogHandler = provider, programLines{lines}
	door.To(s.app).LogTo(ownLines)
}

// newLogExporter makes the exporters of logs read an endpoint as those of traces do. Left alone, they
// take no gRPC target, send in plain text to any scheme but https, and let a certificate overrule http.
func newLogExporter(ctx context.Context, e exporter) (sdklog.Exporter, error) {
	_, endpoint := signalLogs.setting("ENDPOINT")
	u, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	plain, web := isPlainText(signalLogs), u.Scheme == "http" || u.Scheme == "https"
	if e == otlpHTTP {
		opts := []otlploghttp.Option{otlploghttp.WithRetry(otlploghttp.RetryConfig(promptRetry()))}
		if plain {
			opts = append(opts, otlploghttp.WithTLSClientConfig(nil))
		} else if !web && endpoint != "" {
			if name, _ := signalLogs.setting("ENDPOINT"); name == otlpPrefix+"ENDPOINT" {
				u = u.JoinPath("v1/logs")
			}
			u.Scheme = "https"
			opts = append(opts, otlploghttp.WithEndpointURL(u.String()))
		}
		return otlploghttp.New(ctx, opts...)
	}
	opts := []otlploggrpc.Option{otlploggrpc.WithRetry(otlploggrpc.RetryConfig(promptRetry()))}
	if u.Scheme != "" && !web {
		// Only a URL can ask for TLS with the certificates that the variables name.
		opts = append(opts, otlploggrpc.WithEndpointURL("https://"), otlploggrpc.WithEndpoint(endpoint))
	}
	if plain {
		opts = append(opts, otlploggrpc.WithTLSCredentials(insecure.NewCredentials()))
	}
	return otlploggrpc.New(ctx, opts...)
}
