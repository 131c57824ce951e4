package telemetry

import (
	"context"
	"os"
	"strconv"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/lifecycle"
)

// Sampler returns a sampler that keeps all of the app's own traces, such as the shutdown's, and
// leaves every other span to others. It also gives each request its trace id, sampled or not,
// for the report to show if the request is cut.
//
// If others is nil, OTEL_TRACES_SAMPLER chooses it, as for a provider that is given no sampler.
func Sampler(others sdktrace.Sampler) sdktrace.Sampler {
	if others == nil {
		others = samplerFromEnv()
	}
	return sampler{others}
}

type sampler struct{ others sdktrace.Sampler }

type ownKey struct{}

// ownContext marks the spans that are started with it, since a sampler is not told a span's tracer.
func ownContext() context.Context { return context.WithValue(context.Background(), ownKey{}, true) }

func (s sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if p.ParentContext.Value(ownKey{}) != nil {
		return sdktrace.AlwaysSample().ShouldSample(p)
	}
	if p.Kind == trace.SpanKindServer {
		lifecycle.SetTraceID(p.ParentContext, p.TraceID.String())
	}
	return s.others.ShouldSample(p)
}

func (s sampler) Description() string { return "Lastcall{" + s.others.Description() + "}" }

// samplerFromEnv returns the sampler that the SDK would choose, which it does not hand out. The
// SDK reports a bad value itself, as it makes a provider.
func samplerFromEnv() sdktrace.Sampler {
	ratio, err := strconv.ParseFloat(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER_ARG")), 64)
	if err != nil || ratio < 0 {
		ratio = 1
	}
	switch strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER"))) {
	case "always_on":
		return sdktrace.AlwaysSample()
	case "always_off":
		return sdktrace.NeverSample()
	case "traceidratio":
		return sdktrace.TraceIDRatioBased(ratio)
	case "parentbased_always_off":
		return sdktrace.ParentBased(sdktrace.NeverSample())
	case "parentbased_traceidratio":
		return sdktrace.ParentBased(sdktrace.TraceIDRatioBased(ratio))
	}
	return sdktrace.ParentBased(sdktrace.AlwaysSample())
}
