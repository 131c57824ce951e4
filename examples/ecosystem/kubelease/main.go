// Kubelease runs work on one replica only, which is the one that client-go's leader election
// chooses. An annotation on the same Lease remembers when its daily job last ran.
//
// It needs the right to get, create and update Leases in its namespace, from inside a cluster or
// through KUBECONFIG.
package main

import (
	"crypto/rand"
	"log"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
)

const leaseName = "billing"

func main() {
	lock, store := open()
	app := lifecycle.New()
	leader := app.Lease("leader", lock)
	app.Worker("billing", demo.Lead, lifecycle.WhileHolding(leader))
	app.Every("report", 24*time.Hour, demo.Report, lifecycle.WhileHolding(leader), lifecycle.Remember(store))
	app.Main()
}

func open() (lifecycle.Lease, lifecycle.JobStore) {
	cluster := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: os.Getenv("KUBECONFIG")}, nil)
	config, err := cluster.ClientConfig()
	if err != nil {
		log.Fatal(err)
	}
	namespace, _, err := cluster.Namespace()
	if err != nil {
		log.Fatal(err)
	}
	config.Timeout = 3 * time.Second // An API server that is silent must show as an error too.
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: leaseName},
		Client:    coordination.NewForConfigOrDie(config),
		// The pod's name is not enough, since two processes share it during an upgrade in place.
		LockConfig: resourcelock.ResourceLockConfig{Identity: os.Getenv("HOSTNAME") + "_" + rand.Text()},
	}
	// The store has a client of its own, so that it cannot use up the rate limit that renewals need.
	return newElection(lock), annotation{coordination.NewForConfigOrDie(config).Leases(namespace)}
}
