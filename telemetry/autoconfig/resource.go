package autoconfig

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
)

const resourceVariable = "OTEL_RESOURCE_ATTRIBUTES"

// resource describes this process. Its random service.instance.id keeps the series of two
// replicas apart.
func (e env) resource(ctx context.Context, service string) *resource.Resource {
	tidy(resourceVariable, e.validPairs)
	opts := []resource.Option{resource.WithTelemetrySDK(), resource.WithService()}
	if service = strings.TrimSpace(service); service != "" {
		opts = append(opts, resource.WithAttributes(attribute.String("service.name", service)))
	}
	res, err := resource.New(ctx, append(opts, resource.WithFromEnv())...)
	if err != nil { // What could be found is still returned.
		e.warn(resourceVariable, err.Error())
	}
	return res
}

// validPairs leaves out what each of the SDK's providers would complain of on standard error.
func (e env) validPairs(pairs string) string {
	var valid []string
	for pair := range strings.SplitSeq(pairs, ",") {
		key, value, found := strings.Cut(pair, "=")
		switch key = strings.TrimSpace(key); {
		case key == "" && !found:
		case key == "" || !found:
			e.warn(resourceVariable, fmt.Sprintf("ignoring %.40q: want key=value", pair))
		case strings.TrimSpace(value) == "" && (key == "service.name" || key == "service.instance.id"):
			// A template has left it empty, and the default is of more use.
		default:
			valid = append(valid, pair)
		}
	}
	return strings.Join(valid, ",")
}
