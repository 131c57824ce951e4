package lifecycle

import (
	"context"
	"reflect"
)

// ginKey is the key for which a *gin.Context returns itself.
const ginKey = "_gin-gonic/gin/contextkey"

type contextHolder interface{ Context() context.Context }

// locate returns the host of the part that ctx came from, or nil, and ctx as a context
// that belongs to it. It sees through the contexts of web frameworks that hold a
// request's context but pass on neither its values nor its end.
func locate(ctx context.Context) (context.Context, *Host) {
	if h := HostOf(ctx); h != nil {
		return ctx, h
	}
	request := requestContext(ctx)
	if request == nil || HostOf(request) == nil {
		return ctx, nil
	}
	h := HostOf(request)
	if ctx.Done() == nil {
		return spliced{request, ctx}, h
	}
	return h.Attach(ctx), h
}

func requestContext(ctx context.Context) context.Context {
	if holder, ok := ctx.(contextHolder); ok {
		return holder.Context()
	}
	// Gin has the request only in a field, and this package cannot import it.
	if gin := reflect.Indirect(reflect.ValueOf(ctx.Value(ginKey))); gin.Kind() == reflect.Struct {
		if field := gin.FieldByName("Request"); field.IsValid() && !field.IsZero() {
			if request, ok := reflect.TypeAssert[contextHolder](field); ok {
				return request.Context()
			}
		}
	}
	return nil
}
