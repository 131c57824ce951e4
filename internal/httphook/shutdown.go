package httphook

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"sync"
)

// A Shutdown does, one at a time, the two things that [http.Server.Shutdown] does apart from closing
// connections: it runs the program's functions, and it sends HTTP/2's GOAWAY. The real Shutdown
// would also drop the HTTP/1 requests that are arriving.
type Shutdown struct {
	srv     *http.Server
	list    *shutdownList // It is nil if net/http has changed.
	goAways []func()
}

// SplitShutdown takes over the functions that srv runs at its shutdown. HTTP/2 must have been set up.
func SplitShutdown(srv *http.Server, warn func(error)) *Shutdown {
	return splitShutdown(srv, "onShutdown", warn)
}

func splitShutdown(srv *http.Server, field string, warn func(error)) *Shutdown {
	s := &Shutdown{srv: srv}
	if !holdsShutdownFunctions(field) {
		warn(changed("the drain uses the server's own Shutdown, which drops requests that are arriving"))
		return s
	}
	s.list = listOf(srv, field)
	s.list.mu.Lock()
	for i, f := range *s.list.functions {
		if sendsGoAway(f) {
			s.goAways = append(s.goAways, f)
		} else {
			(*s.list.functions)[i] = sync.OnceFunc(f) // The program may call Shutdown too.
		}
	}
	s.list.mu.Unlock()
	if len(s.goAways) == 0 && hasStandardHTTP2(srv) {
		warn(changed("HTTP/2 clients get only one GOAWAY, and a proxy may fail the requests that cross it"))
	}
	return s
}

// RunFunctions starts the functions that the program gave to RegisterOnShutdown. If net/http has
// changed, it starts the real Shutdown instead, which ends with ctx.
func (s *Shutdown) RunFunctions(ctx context.Context) {
	if s.list == nil {
		go func() { _ = s.srv.Shutdown(ctx) }()
		return
	}
	s.list.mu.Lock()
	defer s.list.mu.Unlock()
	var kept []func()
	for _, f := range *s.list.functions {
		if sendsGoAway(f) {
			kept = append(kept, f)
		} else {
			go f()
		}
	}
	*s.list.functions = kept
}

// GoAway starts to send net/http's GOAWAY on each HTTP/2 connection that has not had it.
func (s *Shutdown) GoAway() {
	for _, f := range s.goAways {
		go f()
	}
}

// sendsGoAway reports whether f was registered by the HTTP/2 server of net/http or of x/net.
func sendsGoAway(f func()) bool {
	name, _ := origin(f)
	standard := strings.HasPrefix(name, "net/http") || strings.HasPrefix(name, "golang.org/x/net/http2")
	return standard && strings.Contains(name, "GracefulShutdown")
}

// A shutdownList is the unexported list behind RegisterOnShutdown, and the lock that guards it.
type shutdownList struct {
	mu        *sync.Mutex
	functions *[]func()
}

// listOf returns nil if srv has no such fields.
func listOf(srv *http.Server, field string) *shutdownList {
	list := &shutdownList{fieldOf[sync.Mutex](srv, "mu"), fieldOf[[]func()](srv, field)}
	if list.mu == nil || list.functions == nil {
		return nil
	}
	return list
}

func fieldOf[T any](srv *http.Server, name string) *T {
	field := reflect.ValueOf(srv).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

// holdsShutdownFunctions tries on a spare server whether RegisterOnShutdown adds to the field.
func holdsShutdownFunctions(field string) bool {
	spare := new(http.Server)
	spare.RegisterOnShutdown(func() {})
	list := listOf(spare, field)
	return list != nil && len(*list.functions) == 1
}
