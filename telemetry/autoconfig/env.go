package autoconfig

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"
)

// A signal is a kind of telemetry, as the variables spell it.
type signal string

const (
	signalTraces  signal = "TRACES"
	signalMetrics signal = "METRICS"
	signalLogs    signal = "LOGS"
)

const otlpPrefix = "OTEL_EXPORTER_OTLP_"

func (s signal) exporterVariable() string { return "OTEL_" + string(s) + "_EXPORTER" }

// otlpVariables returns the two names of an OTLP setting, the one that wins first.
func (s signal) otlpVariables(setting string) []string {
	return []string{otlpPrefix + string(s) + "_" + setting, otlpPrefix + setting}
}

// An exporter is a way out for a signal. OTLP is named by its protocol.
type exporter string

const (
	console    exporter = "console"
	prometheus exporter = "prometheus"
	otlpGRPC   exporter = "grpc"
	otlpHTTP   exporter = "http/protobuf"
)

// An env reads the variables, and warns once of each fault.
type env struct {
	report func(error)
	warned map[string]bool
}

func newEnv(report func(error)) env { return env{report, make(map[string]bool)} }

func (e env) warn(name, fault string) {
	if !e.warned[name+fault] {
		e.warned[name+fault] = true
		e.report(fmt.Errorf("%s: %s", name, fault))
	}
}

// known returns those of a variable's values that are allowed, and warns of the others.
func (e env) known(name string, values []string, allowed ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool {
		unknown := !slices.Contains(allowed, value)
		if unknown && value != "" {
			e.warn(name, fmt.Sprintf("ignoring %.40q: want one of %s", value, strings.Join(allowed, ", ")))
		}
		return unknown
	})
}

// choice returns the variable's value if that is allowed. Otherwise it empties the variable,
// so that the SDK ignores it too.
func (e env) choice(name string, allowed ...string) string {
	value := keyword(name)
	return tidy(name, func(string) string { return strings.Join(e.known(name, []string{value}, allowed...), "") })
}

func (e env) boolean(name string) bool { return e.choice(name, "true", "false") == "true" }

// exporters returns where a signal is to go. OTLP comes last, since they are flushed in
// order and a dead collector takes all the time there is.
func (e env) exporters(sig signal) (chosen []exporter) {
	allowed, endpoints := []string{"otlp", "console", "none"}, sig.otlpVariables("ENDPOINT")
	switch sig {
	case signalMetrics:
		allowed = append(allowed, "prometheus")
	case signalLogs: // A collector that was set up for the other two has not asked for logs.
		endpoints = endpoints[:1]
	}
	names := list(sig.exporterVariable())
	if len(names) == 0 && slices.ContainsFunc(endpoints, func(name string) bool { return tidy(name, strings.TrimSpace) != "" }) {
		names = []string{"otlp"}
	}
	if names = e.known(sig.exporterVariable(), names, allowed...); slices.Contains(names, "none") {
		return nil
	}
	for _, local := range []exporter{console, prometheus} {
		if slices.Contains(names, string(local)) {
			chosen = append(chosen, local)
		}
	}
	if slices.Contains(names, "otlp") && e.checkEndpoint(sig) {
		chosen = append(chosen, e.protocol(sig))
	}
	return chosen
}

// checkEndpoint reports whether OTLP can be used. With a bad endpoint the exporters would
// send to the default one, or take "collector:4317" for a scheme.
func (e env) checkEndpoint(sig signal) bool {
	for _, name := range sig.otlpVariables("ENDPOINT") {
		endpoint := tidy(name, strings.TrimSpace)
		if endpoint == "" {
			continue
		}
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" && !strings.HasPrefix(u.Path, "/") {
			// The value is not repeated, since it may hold a password.
			e.warn(name, "sending nothing there: want a URL such as http://localhost:4318")
			return false
		}
		break
	}
	return true
}

// protocol also checks and tidies the keywords that the exporters read for themselves.
func (e env) protocol(sig signal) exporter {
	for _, name := range sig.otlpVariables("INSECURE") {
		e.boolean(name)
	}
	for _, name := range sig.otlpVariables("COMPRESSION") {
		e.choice(name, "gzip", "none")
	}
	protocol := otlpHTTP
	for _, name := range slices.Backward(sig.otlpVariables("PROTOCOL")) {
		if value := e.choice(name, string(otlpGRPC), string(otlpHTTP)); value != "" {
			protocol = exporter(value)
		}
	}
	return protocol
}

func list(name string) []string {
	return strings.FieldsFunc(keyword(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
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
