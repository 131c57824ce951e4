package otlplog

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
)

const prefix = "OTEL_EXPORTER_OTLP_"

// settings are read as the SDK's exporters read them for traces and metrics.
type settings struct {
	endpoint *url.URL
	tls      *tls.Config // nil for plain text
	headers  map[string]string
	gzip     bool
	timeout  time.Duration
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(prefix + name)) }

// setting prefers the variable that is for logs alone.
func setting(name string) string { return cmp.Or(getenv("LOGS_"+name), getenv(name)) }

func readSettings(overGRPC bool) (s settings, err error) {
	fallback := "https://localhost:4318"
	if overGRPC {
		fallback = "https://localhost:4317"
	}
	if s.endpoint, err = url.Parse(cmp.Or(setting("ENDPOINT"), fallback)); err != nil {
		return s, fmt.Errorf("%sENDPOINT is not a URL", prefix) // The error would repeat a password.
	}
	if !overGRPC && getenv("LOGS_ENDPOINT") == "" {
		s.endpoint.Path, s.endpoint.RawPath = strings.TrimSuffix(s.endpoint.Path, "/")+"/v1/logs", ""
	}
	s.headers, s.gzip, s.timeout = parseHeaders(setting("HEADERS")), strings.EqualFold(setting("COMPRESSION"), "gzip"), 10*time.Second
	if millis, err := strconv.ParseInt(setting("TIMEOUT"), 10, 32); err == nil && millis > 0 {
		s.timeout = time.Duration(millis) * time.Millisecond
	}
	if s.endpoint.Scheme != "http" && s.endpoint.Scheme != "unix" && !strings.EqualFold(setting("INSECURE"), "true") {
		s.tls, err = readTLS()
	}
	return s, err
}

func parseHeaders(list string) map[string]string {
	headers := make(map[string]string)
	for pair := range strings.SplitSeq(list, ",") {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if name = strings.TrimSpace(name); found && name != "" && err == nil {
			headers[name] = strings.TrimSpace(value)
		} else if strings.TrimSpace(pair) != "" { // It is not repeated, since it may be a secret.
			otel.Handle(fmt.Errorf("%sHEADERS: ignoring an entry that is not name=value", prefix))
		}
	}
	return headers
}

func readTLS() (*tls.Config, error) {
	config := new(tls.Config)
	if path := setting("CERTIFICATE"); path != "" {
		roots, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%sCERTIFICATE: %w", prefix, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%sCERTIFICATE: %s holds no certificate", prefix, path)
		}
	}
	if cert, key := setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY"); cert != "" && key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("%sCLIENT_CERTIFICATE and its key: %w", prefix, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
