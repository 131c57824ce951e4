//go:build linux

package main

import (
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/trial"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestMain(m *testing.M) { trial.MainWithJobs(m, main, open) }

// TestWithKubernetes runs the trials side by side, since an API server is slow to start and they mostly wait.
func TestWithKubernetes(t *testing.T) {
	testkit.Slow(t)
	apiServer, cluster := trial.Kubernetes(t)
	var trials sync.WaitGroup
	for name, test := range map[string]func(*testing.T, namespace){
		"each-due-run-is-made-once": testJobs,
		"holder-falls-silent":       testSilence,
		"refusal-degrades":          testRefusal,
	} {
		trials.Go(func() { t.Run(name, func(t *testing.T) { test(t, newNamespace(t, cluster, name)) }) })
	}
	trials.Wait()
	t.Run("handed-over-lost-and-won-again", func(t *testing.T) { testHandOver(t, apiServer, cluster) })
}

// A namespace has a user of its own, who at first has no rights.
type namespace struct {
	t     *testing.T
	name  string
	admin *kubernetes.Clientset
	env   string // It makes a replica that user.
}

func newNamespace(t *testing.T, cluster, name string) namespace {
	path := strings.TrimPrefix(cluster, "KUBECONFIG=")
	rest, err := clientcmd.BuildConfigFromFlags("", path)
	testkit.Must(t, err)
	admin := kubernetes.NewForConfigOrDie(rest)
	_, err = admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	_, err = admin.RbacV1().RoleBindings(name).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)

	config, err := clientcmd.LoadFromFile(path)
	testkit.Must(t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace, config.AuthInfos[current.AuthInfo].Impersonate = name, name
	path = filepath.Join(t.TempDir(), "config")
	testkit.Must(t, clientcmd.WriteToFile(*config, path))
	return namespace{t, name, admin, "KUBECONFIG=" + path}
}

// allow gives the user these rights to Leases, and no others.
func (n namespace) allow(verbs ...string) {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: n.name}}
	if len(verbs) > 0 {
		role.Rules = []rbacv1.PolicyRule{{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: verbs}}
	}
	_, err := n.admin.RbacV1().Roles(n.name).Update(n.t.Context(), role, metav1.UpdateOptions{}) // It creates one too.
	testkit.Must(n.t, err)
}

// annotate changes the text of the store's annotation.
func (n namespace) annotate(change func(string) string) {
	leases := n.admin.CoordinationV1().Leases(n.name)
	testkit.Must(n.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		lease, err := leases.Get(n.t.Context(), leaseName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		lease.Annotations[annotationKey] = change(lease.Annotations[annotationKey])
		_, err = leases.Update(n.t.Context(), lease, metav1.UpdateOptions{})
		return err
	}))
}

func testJobs(t *testing.T, n namespace) {
	n.allow("get", "create", "update")
	trial.RollJobs(t, n.env, func() (mend func()) {
		n.annotate(func(text string) string { return "!" + text })
		return func() { n.annotate(func(text string) string { return text[1:] }) }
	})
}

func testSilence(t *testing.T, n namespace) {
	n.allow("get", "create", "update")
	t.Logf("the standby led after %v", trial.SilenceLeader(t, n.env))
}

func testRefusal(t *testing.T, n namespace) {
	const degraded = "WARN unhealthy part=leader"
	leader := trial.Example(t, n.env)
	leader.AwaitText(degraded, 1)
	leader.WantText("INFO ready", `cannot get resource \"leases\"`)
	n.allow("get")
	leader.AwaitText(`cannot create resource \"leases\"`, 1)
	n.allow("get", "create", "update")
	leader.AwaitText("work began", 1)
	standby := trial.Example(t, n.env)
	standby.AwaitText("INFO standby", 1)

	before := strings.Count(leader.Output(), degraded)
	n.allow()
	standby.AwaitText(degraded, 1)
	standby.WantText("is forbidden")
	leader.AwaitText("lost the lease", 1)
	leader.AwaitText(degraded, before+1)
	n.allow("get", "create", "update")
	leader.AwaitText("work began", 2)
	standby.AwaitText("INFO healthy part=leader", 1)
}

func testHandOver(t *testing.T, apiServer *testkit.Process, cluster string) {
	leader, gap := trial.HandOverLease(t, cluster)
	t.Logf("there was no leader for %v", time.Duration(gap))
	if time.Duration(gap) > 12*time.Second {
		t.Error("the next leader waited for the lease to expire")
	}

	apiServer.Signal(syscall.SIGSTOP)
	leader.AwaitText("work ended", 1)
	leader.AwaitText("lost the lease", 1)
	leader.AwaitText("unhealthy part=leader", 1)
	apiServer.Signal(syscall.SIGCONT)
	leader.AwaitText("work began", 2)
	leader.Signal(syscall.SIGTERM)
	leader.WantExit()
}
