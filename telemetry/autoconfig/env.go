package autoconfig

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lastcall/lastcall/internal/warning"
)

func value(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func list(name string) []string {
	return strings.Fields(strings.ReplaceAll(strings.ToLower(value(name)), ",", " "))
}

// warn reports each fault once, though the three signals share their variables.
func (s *setup) warn(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !s.warned[err.Error()] {
		s.warned[err.Error()] = true
		s.app.Warn(warning.New("bad telemetry setting", err))
	}
}

// choices returns those of a variable's values that are allowed, and warns of the others.
func (s *setup) choices(name string, allowed ...string) (chosen []string) {
	for _, word := range list(name) {
		if !slices.Contains(allowed, word) {
			s.warn("%s: ignoring %.40q: want one of %s", name, word, strings.Join(allowed, ", "))
		} else if !slices.Contains(chosen, word) {
			chosen = append(chosen, word)
		}
	}
	return chosen
}

func (s *setup) choice(name string, allowed ...string) string {
	return strings.Join(s.choices(name, allowed...), ",")
}

func (s *setup) number(name string, fallback, most int) int {
	n, err := strconv.Atoi(value(name))
	if err == nil && n >= 1 && n <= most {
		return n
	}
	if value(name) != "" {
		s.warn("%s: ignoring %.40q: want a whole number from 1 to %d", name, value(name), most)
	}
	return fallback
}

func (s *setup) exporterNames(signal string) []string {
	name, allowed, endpoint := "OTEL_"+signal+"_EXPORTER", []string{"otlp", "console", "none"}, otlpVariable(signal, "ENDPOINT")
	switch signal {
	case "METRICS":
		allowed = append(allowed, "prometheus")
	case "LOGS": // A collector that was set up for the other two has not asked for logs.
		endpoint = "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"
	}
	if value(name) == "" && value(endpoint) != "" {
		return []string{"otlp"}
	}
	if chosen := s.choices(name, allowed...); !slices.Contains(chosen, "none") {
		return chosen
	}
	return nil
}
