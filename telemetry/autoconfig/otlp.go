package autoconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// retry has the fields of each OTLP exporter's RetryConfig.
type retry struct {
	Enabled                                      bool
	InitialInterval, MaxInterval, MaxElapsedTime time.Duration
}

// promptRetry is the SDK's policy with a shorter first pause. Its own is 5 s, which is longer
// than the flush, so one 503 at the exit would lose the shutdown's telemetry.
func promptRetry() retry { return retry{true, 100 * time.Millisecond, 30 * time.Second, time.Minute} }

// otlpVariable returns the name of the variable that gives a signal an OTLP setting.
func otlpVariable(signal, setting string) string {
	if name := "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; value(name) != "" {
		return name
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

// A destination is where a signal goes. Left to themselves, the exporters would replace a bad
// endpoint with localhost, and would go on without a certificate that they cannot read.
type destination struct {
	protocol string // It is "console", "grpc" or "http/protobuf".
	url      string
	tls      *tls.Config // It is nil for plain text.
	headers  map[string]string
}

func (to destination) credentials() credentials.TransportCredentials {
	if to.tls == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(to.tls)
}

func (s *setup) destination(signal, exporter string) (destination, error) {
	if exporter == "console" {
		return destination{protocol: exporter}, nil
	}
	to := destination{protocol: cmp.Or(s.choice(otlpVariable(signal, "PROTOCOL"), "grpc", "http/protobuf"), "http/protobuf")}
	grpc := to.protocol == "grpc"
	plain := s.choice(otlpVariable(signal, "INSECURE"), "true", "false") == "true"
	name := otlpVariable(signal, "ENDPOINT")
	endpoint := value(name)
	switch {
	case grpc && regexp.MustCompile(`^(([\w.-]+|\[[\w:.]+\]):\d+)?$`).MatchString(endpoint):
		endpoint = "dns:///" + cmp.Or(endpoint, "localhost:4317")
	case endpoint == "" && plain:
		endpoint = "http://localhost:4318"
	case endpoint == "":
		endpoint = "https://localhost:4318"
	}
	u, err := url.Parse(endpoint)
	if err != nil || !addressable(u, grpc) { // The error is left out, since the value may hold a password.
		return to, fmt.Errorf("%s: want a URL such as http://host:4318 or, with OTEL_EXPORTER_OTLP_PROTOCOL=grpc, a gRPC target such as host:4317", name)
	}
	if !grpc && !strings.Contains(name, signal) {
		u = u.JoinPath("v1", strings.ToLower(signal))
	}
	to.url, to.headers = u.String(), s.headers(otlpVariable(signal, "HEADERS"))
	if u.Scheme == "https" || !plain && u.Scheme != "http" && !strings.HasPrefix(u.Scheme, "unix") {
		to.tls, err = loadTLS(signal)
	}
	return to, err
}

func addressable(u *url.URL, grpc bool) bool {
	if u.Scheme == "http" || u.Scheme == "https" {
		return u.Host != ""
	}
	return grpc && (u.Host != "" || strings.HasPrefix(u.Path, "/") || strings.HasPrefix(u.Scheme, "unix"))
}

// headers skips a bad entry. For one, even after a trailing comma, the exporters of logs would drop them all.
func (s *setup) headers(name string) map[string]string {
	headers := make(map[string]string)
	for entry := range strings.SplitSeq(value(name), ",") {
		key, escaped, found := strings.Cut(entry, "=")
		if text, err := url.PathUnescape(strings.TrimSpace(escaped)); found && err == nil {
			headers[strings.TrimSpace(key)] = text
		} else if strings.TrimSpace(entry) != "" {
			s.warn("%s: ignoring an entry that is not name=value", name)
		}
	}
	return headers
}

func loadTLS(signal string) (*tls.Config, error) {
	config := new(tls.Config)
	if name := otlpVariable(signal, "CERTIFICATE"); value(name) != "" {
		config.RootCAs = x509.NewCertPool()
		if roots, err := os.ReadFile(value(name)); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		} else if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%s: %s holds no certificate", name, value(name))
		}
	}
	if name, key := otlpVariable(signal, "CLIENT_CERTIFICATE"), otlpVariable(signal, "CLIENT_KEY"); value(name)+value(key) != "" {
		pair, err := tls.LoadX509KeyPair(value(name), value(key))
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", name, key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
