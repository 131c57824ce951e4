package drain

import (
	"io/fs"
	"net"
	"time"
)

// A Config says where and how a [Server] listens. The options of package netserver document the fields.
type Config struct {
	Address   string
	Listener  net.Listener
	Exclusive bool
	Binder    *net.ListenConfig
	Mode      *fs.FileMode
	Wrappers  []func(net.Listener) net.Listener
	Hold      *time.Duration

	Trunk  *Server
	Branch func() net.Listener

	// Fault is a mistake in the options, which fails the start.
	Fault error
}

// An Option changes a [Config]. The zero value changes nothing. Package netserver's Option converts to it.
type Option struct{ apply func(*Config) }

// NewOption returns the option that calls apply.
func NewOption(apply func(*Config)) Option { return Option{apply} }

// Convert returns package netserver's options as this package's.
func Convert[O ~struct{ apply func(*Config) }](opts []O) []Option {
	converted := make([]Option, len(opts))
	for i, opt := range opts {
		converted[i] = Option(opt)
	}
	return converted
}

// Configure returns the result of the options, applied in order.
func Configure(opts []Option) Config {
	var c Config
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&c)
		}
	}
	return c
}
