// Loggers sends an app's lines to zap, logrus or zerolog, each with its level and its fields.
// Name one as the argument.
package main

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"

	"github.com/rs/zerolog"
	"github.com/sirupsen/logrus"
	logrusslog "github.com/sirupsen/logrus/hooks/slog"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

var recipes = map[string]func(io.Writer) *lifecycle.App{"zap": withZap, "logrus": withLogrus, "zerolog": withZerolog}

func main() {
	if len(os.Args) != 2 || recipes[os.Args[1]] == nil {
		log.Fatal("usage: loggers zap|logrus|zerolog")
	}
	app := recipes[os.Args[1]](os.Stderr)
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:8080", Handler: http.NotFoundHandler()}))
	app.Main()
}

func withZap(out io.Writer) *lifecycle.App {
	buffer := &zapcore.BufferedWriteSyncer{WS: zapcore.AddSync(struct{ io.Writer }{out})} // A terminal or a pipe cannot be synced.
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), buffer, zap.InfoLevel))

	// The stack that zapslog adds to an error would be that of the goroutine that writes the log.
	handler := zapslog.NewHandler(logger.Core(), zapslog.AddStacktraceAt(slog.LevelError+1))
	app := lifecycle.New(lifecycle.Logger(slog.New(handler)))
	app.OnFlush(func(context.Context) error { return buffer.Stop() }) // A closer would come before the last lines.
	return app
}

func withLogrus(out io.Writer) *lifecycle.App {
	logger := logrus.New()
	logger.SetOutput(out)
	logger.SetFormatter(new(logrus.JSONFormatter))

	return lifecycle.New(lifecycle.Logger(slog.New(logrusslog.NewHandler(logger, nil))))
}

func withZerolog(out io.Writer) *lifecycle.App {
	logger := zerolog.New(out).Level(zerolog.InfoLevel)

	return lifecycle.New(lifecycle.Logger(slog.New(zerolog.NewSlogHandler(logger))))
}
