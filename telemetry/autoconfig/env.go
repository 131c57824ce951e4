package autoconfig

import (
	"fmt"
	"net/url"
	"os"
	"strings"
)

// env is what the variables ask for.
type env struct {
	traces, metrics bool
	propagators     []string
}

func readEnv() (e env, err error) {
	e.propagators = strings.FieldsFunc(keyword("OTEL_PROPAGATORS"), func(r rune) bool { return r == ',' || r == ' ' })
	switch disabled := keyword("OTEL_SDK_DISABLED"); disabled {
	case "true":
		return e, nil
	case "", "false":
	default:
		return e, fmt.Errorf("OTEL_SDK_DISABLED=%.40q: want true or false", disabled)
	}
	keyword("OTEL_EXPORTER_OTLP_PROTOCOL")
	if e.traces, err = wanted("TRACES"); err != nil {
		return e, err
	}
	e.metrics, err = wanted("METRICS")
	return e, err
}

// wanted reports whether a signal, "TRACES" or "METRICS", is to be exported.
func wanted(signal string) (bool, error) {
	keyword("OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL")
	exporter := keyword("OTEL_" + signal + "_EXPORTER")
	if exporter != "" && exporter != "otlp" {
		return exporter != "none", nil
	}
	for _, name := range []string{"OTEL_EXPORTER_OTLP_" + signal + "_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"} {
		endpoint := tidy(name, strings.TrimSpace)
		if endpoint == "" {
			continue
		}
		// The exporters would take "collector:4317" for a scheme, and send nothing.
		// The value is not repeated, since it may hold a password.
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" && !strings.HasPrefix(u.Path, "/") {
			return false, fmt.Errorf("%s: want a URL such as http://localhost:4318", name)
		}
		return true, nil
	}
	return exporter != "", nil
}

func keyword(name string) string {
	return tidy(name, func(value string) string { return strings.ToLower(strings.TrimSpace(value)) })
}

// tidy returns the variable's clean value, and leaves that for the SDK to read.
func tidy(name string, clean func(string) string) string {
	value := os.Getenv(name)
	cleaned := clean(value)
	if cleaned != value {
		_ = os.Setenv(name, cleaned) // It fails only for a bad name.
	}
	return cleaned
}

// describeExporter lists the variables that choose a signal's exporter.
func describeExporter(signal string) string {
	var set []string
	for _, name := range []string{"OTEL_" + signal + "_EXPORTER", "OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"} {
		if value := os.Getenv(name); value != "" {
			set = append(set, fmt.Sprintf("%s=%.40q", name, value))
		}
	}
	return "exporting " + strings.ToLower(signal) + " with " + strings.Join(append(set, "the other OTEL_* variables"), ", ")
}
