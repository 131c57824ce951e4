// Controller runs a controller-runtime manager as a worker, and its admission webhook on httpserver.
//
// Never write mgr.Add(app). An App has a Start method, so that compiles, but the manager then
// starts the app and never drains it.
//
// It needs a KUBECONFIG, and the files that TLS_CERT and TLS_KEY name.
package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	mgr, err := newManager()
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New()
	controllers := app.Worker("manager", func(ctx context.Context) error {
		if err := mgr.Add(whenSynced(func() { lifecycle.Ready(ctx) })); err != nil {
			return err
		}
		return mgr.Start(ctx)
	}, lifecycle.ReportsReady(), lifecycle.Endless())

	// The webhook reads the manager's cache, so the manager stops only after it has drained.
	lifecycle.Add(app, "webhook", httpserver.Build(func(context.Context) (*http.Server, error) {
		return newWebhookServer(mgr.GetClient())
	}), lifecycle.After(controllers))
	app.Main()
}

func newManager() (manager.Manager, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	return mgr, ctrl.NewControllerManagedBy(mgr).For(&corev1.Namespace{}).Complete(
		reconcile.Func(func(_ context.Context, r reconcile.Request) (reconcile.Result, error) {
			fmt.Println("reconciled", r.Name)
			return reconcile.Result{}, nil
		}))
}

// whenSynced is called once the manager's caches are filled, whether or not this replica leads.
type whenSynced func()

func (f whenSynced) Start(context.Context) error { f(); return nil }
func (whenSynced) NeedLeaderElection() bool      { return false }

func newWebhookServer(cache client.Reader) (*http.Server, error) {
	cert, err := tls.LoadX509KeyPair(os.Getenv("TLS_CERT"), os.Getenv("TLS_KEY"))
	if err != nil {
		return nil, err
	}
	hook, err := admission.StandaloneWebhook(&admission.Webhook{Handler: admission.HandlerFunc(
		func(ctx context.Context, r admission.Request) admission.Response {
			if err := demo.Work(ctx, r.Name); err != nil {
				return admission.Errored(http.StatusServiceUnavailable, err)
			}
			if err := cache.Get(ctx, client.ObjectKey{Name: r.Namespace}, new(corev1.Namespace)); err != nil {
				return admission.Errored(http.StatusNotFound, err)
			}
			return admission.Allowed("")
		})}, admission.StandaloneOptions{})
	return &http.Server{Addr: demo.Addr("HTTP_ADDR", 9443), Handler: hook, TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}}}, err
}
