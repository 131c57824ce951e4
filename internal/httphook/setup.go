package httphook

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
)

// SetUp makes srv configure HTTP/2, as it does on its first call of Serve, and serves nothing.
func SetUp(srv *http.Server) error {
	_, err := rehearse(srv, func() error { return srv.Serve(new(feeder)) })
	return err
}

// An Encrypter puts a server's TLS on a connection. It is for one goroutine at a time.
type Encrypter func(net.Conn) *tls.Conn

// SetUpTLS is [SetUp] for ServeTLS, and returns the function by which ServeTLS would put TLS on a
// connection. net/http adjusts the config in ways of its own, and shows the result only as the
// listener that it gives to BaseContext.
func SetUpTLS(srv *http.Server, warn func(error)) (Encrypter, error) {
	feed := new(feeder)
	secure, err := rehearse(srv, func() error { return srv.ServeTLS(feed, "", "") })
	if err != nil {
		return nil, err
	}
	return encrypterOf(secure, feed, srv.TLSConfig, warn), nil
}

func encrypterOf(secure net.Listener, feed *feeder, config *tls.Config, warn func(error)) Encrypter {
	encrypt := func(c net.Conn) *tls.Conn {
		feed.next = c
		accepted, _ := secure.Accept()
		encrypted, _ := accepted.(*tls.Conn)
		return encrypted
	}
	near, _ := net.Pipe()
	if secure != nil && encrypt(near) != nil {
		return encrypt
	}
	warn(changed("TLSConfig is used as it stands, without the adjustments of ServeTLS"))
	return func(c net.Conn) *tls.Conn { return tls.Server(c, config) }
}

// rehearse calls serve, which serves an empty feeder, and returns the listener that BaseContext got.
func rehearse(srv *http.Server, serve func() error) (l net.Listener, _ error) {
	programs := srv.BaseContext
	defer func() { srv.BaseContext = programs }()
	srv.BaseContext = func(given net.Listener) context.Context {
		l = given
		return context.Background()
	}
	if err := serve(); !errors.Is(err, errFed) {
		return nil, err
	}
	return l, nil
}

var errFed = errors.New("there are no more connections")

// A feeder is a listener that gives the connection that it has been given, or else fails.
type feeder struct{ next net.Conn }

func (f *feeder) Accept() (net.Conn, error) {
	next := f.next
	if next == nil {
		return nil, errFed
	}
	f.next = nil
	return next, nil
}

func (*feeder) Close() error   { return nil }
func (*feeder) Addr() net.Addr { return &net.TCPAddr{} }
