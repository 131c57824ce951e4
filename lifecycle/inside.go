package lifecycle

import (
	"context"
	"log/slog"

	"github.com/lastcall/lastcall/internal/door"
)

// An inside is an app as the library's other packages see it. [door.App] describes its methods.
type inside struct{ *App }

func (a inside) Refuse(err error) {
	if err != nil {
		a.graph.change(func() { a.graph.refusals = append(a.graph.refusals, err) })
	}
}

func (a inside) WrapContext(wrap func(context.Context) context.Context) {
	a.graph.change(func() { a.phases.wrappers = append(a.phases.wrappers, wrap) })
}

func (a inside) LogTo(h slog.Handler) {
	a.graph.change(func() { a.log.extra = append(a.log.extra, h) })
}

func (a inside) Correlate(traceParent func(door.Root) string) {
	a.graph.change(func() { a.log.correlate = traceParent })
}
