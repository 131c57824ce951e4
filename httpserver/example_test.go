package httpserver_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func ExampleNew() {
	events := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "hello\n")
		_ = http.NewResponseController(w).Flush()
		<-lifecycle.UntilDrain(r.Context()).Done()
		_, _ = io.WriteString(w, "goodbye\n")
	})
	app := lifecycle.New()
	web := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: events})
	lifecycle.Add(app, "web", web)
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}

	resp, err := http.Get("http://" + web.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	app.Shutdown()
	_, _ = io.Copy(os.Stdout, resp.Body)
	// Output:
	// hello
	// goodbye
}

func ExampleBuild() {
	app := lifecycle.New()
	root := lifecycle.Open(app, "files", func(context.Context) (*os.Root, error) { return os.OpenRoot(".") },
		func(_ context.Context, root *os.Root) error { return root.Close() })
	lifecycle.Add(app, "web", httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		return &http.Server{Addr: "127.0.0.1:0", Handler: http.FileServerFS(root.Get(ctx).FS())}, nil
	}), lifecycle.After(root))

	fmt.Println(app.Start(context.Background()), app.Shutdown().Err())
	// Output: <nil> <nil>
}
