package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/lastcall/lastcall/internal/check"
)

// accessFlags say how to get into an endpoint. Both commands have them.
type accessFlags struct {
	headers           list
	ca, cert, key     string
	insecure, grpcTLS bool
}

func (a *accessFlags) define(flags *flagSet) {
	flags.Var(&a.headers, "header", "a `'NAME: VALUE'` to send, also as gRPC metadata; may be repeated")
	flags.StringVar(&a.ca, "ca", "", "trust the certificates in this PEM `FILE`")
	flags.StringVar(&a.cert, "cert", "", "present the client certificate in this PEM `FILE`")
	flags.StringVar(&a.key, "key", "", "the PEM `FILE` with its key, if that is another")
	flags.BoolVar(&a.insecure, "insecure", false, "do not verify certificates")
	flags.BoolVar(&a.grpcTLS, "grpc-tls", false, "use TLS for --grpc")
}

// spec returns what every target has in common.
func (a *accessFlags) spec() (check.Spec, error) {
	s := check.Spec{Header: a.headers, GRPCTLS: a.grpcTLS, TLS: &tls.Config{InsecureSkipVerify: a.insecure}}
	if a.ca != "" {
		roots, err := readFlagFile("--ca", a.ca)
		if err != nil {
			return s, err
		}
		s.TLS.RootCAs = x509.NewCertPool()
		if !s.TLS.RootCAs.AppendCertsFromPEM(roots) {
			return s, errors.New("--ca: the file holds no certificate")
		}
	}
	if a.cert == "" && a.key == "" {
		return s, nil
	}
	pair, err := a.certificate()
	s.TLS.Certificates = []tls.Certificate{pair}
	return s, err
}

func (a *accessFlags) certificate() (tls.Certificate, error) {
	if a.cert == "" {
		return tls.Certificate{}, errors.New("--key needs --cert")
	}
	cert, err := readFlagFile("--cert", a.cert)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readFlagFile("--key", cmp.Or(a.key, a.cert))
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, fmt.Errorf("--cert and --key: %w", err)
	}
	return pair, nil
}

func readFlagFile(flag, name string) ([]byte, error) {
	data, err := check.ReadFile(strings.TrimSpace(name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return data, nil
}
