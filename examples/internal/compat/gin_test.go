package compat

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestUntilDrainWithGin(t *testing.T) {
	gin.SetMode(gin.TestMode)
	for name, derive := range map[string]func(*gin.Context) (context.Context, context.CancelFunc){
		"bare":    func(c *gin.Context) (context.Context, context.CancelFunc) { return c, func() {} },
		"timeout": func(c *gin.Context) (context.Context, context.CancelFunc) { return context.WithTimeout(c, time.Hour) },
	} {
		for _, fallback := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/fallback=%v", name, fallback), func(t *testing.T) {
				router := gin.New()
				router.ContextWithFallback = fallback
				router.GET("/", func(c *gin.Context) {
					c.Set("user", "ada")
					ctx, cancel := derive(c)
					defer cancel()
					ctx = lifecycle.UntilDrain(ctx)
					_, _ = fmt.Fprint(c.Writer, ctx.Err(), " ")
					c.Writer.Flush()
					<-ctx.Done()
					_, _ = fmt.Fprint(c.Writer, ctx.Value("user"), " ", context.Cause(ctx))
				})
				h := serve(t, newApp(), &http.Server{Handler: router})
				resp, err := http.Get("http://" + h.Addr("web"))
				testkit.Must(t, err)
				defer resp.Body.Close()
				report := h.Stop()
				got, err := io.ReadAll(resp.Body)
				if want := "<nil> ada " + lifecycle.ErrStopping.Error(); string(got) != want || err != nil || len(report.Failures) > 0 {
					t.Errorf("the stream gave %q, %v; want %q\n%v", got, err, want, report)
				}
			})
		}
	}
}
