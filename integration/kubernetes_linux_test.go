package integration

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/lastcall/lastcall/internal/testkit"
)

func readExample(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(orders, name))
	testkit.Must(t, err)
	return string(text)
}

// imageEnv returns the variables that the Dockerfile sets.
func imageEnv(t *testing.T) (env []string) {
	for _, match := range regexp.MustCompile(`(?m)^ENV (\S+)$`).FindAllStringSubmatch(readExample(t, "Dockerfile"), -1) {
		env = append(env, match[1])
	}
	return env
}

// wantFit starts the example with env, and checks the longest shutdown that it logs.
func wantFit(t *testing.T, env []string, limit time.Duration) *service {
	s := newService(t, orders, env...).start()
	s.AwaitText("ready", 1)
	longest, err := time.ParseDuration(regexp.MustCompile(`max_shutdown=(\S+)`).FindStringSubmatch(s.Output())[1])
	testkit.Must(t, err)
	if longest >= limit || strings.Contains(s.Output(), "WARN") {
		t.Errorf("the longest shutdown is %v, and must fit %v with no warning", longest, limit)
	}
	return s
}

func TestDockerfile(t *testing.T) {
	for _, line := range []string{`ENTRYPOINT \["/orders"\]`, `USER [1-9]\d*:\d+`} {
		if !regexp.MustCompile("(?m)^" + line + "$").MatchString(readExample(t, "Dockerfile")) {
			t.Errorf("no line matches %s", line)
		}
	}
	wantFit(t, append(imageEnv(t), "LASTCALL_PLATFORM=docker"), 10*time.Second)
}

// wantRestricted checks what the Pod Security standard "restricted" asks a container to say.
func wantRestricted(t *testing.T, c *corev1.SecurityContext) {
	for what, holds := range map[string]bool{
		"runAsNonRoot":             c.RunAsNonRoot != nil && *c.RunAsNonRoot,
		"allowPrivilegeEscalation": c.AllowPrivilegeEscalation != nil && !*c.AllowPrivilegeEscalation,
		"capabilities":             c.Capabilities != nil && slices.Contains(c.Capabilities.Drop, "ALL"),
		"seccompProfile":           c.SeccompProfile != nil && c.SeccompProfile.Type == corev1.SeccompProfileTypeRuntimeDefault,
	} {
		if !holds {
			t.Errorf("the manifest's %s is not restricted", what)
		}
	}
}

func TestManifest(t *testing.T) {
	scheme := runtime.NewScheme()
	testkit.Must(t, appsv1.AddToScheme(scheme))
	testkit.Must(t, corev1.AddToScheme(scheme))
	var pod corev1.PodSpec
	for document := range strings.SplitSeq(readExample(t, "kubernetes.yaml"), "\n---\n") {
		object, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(document), nil, nil)
		testkit.Must(t, err)
		if deployment, ok := object.(*appsv1.Deployment); ok {
			pod = deployment.Spec.Template.Spec
		}
	}
	container := pod.Containers[0]
	wantRestricted(t, container.SecurityContext)
	env, listensOn := imageEnv(t), make(map[string]string) // port to variable
	for _, v := range container.Env {
		if v.Name != "TERMINATION_LOG" {
			env = append(env, v.Name+"="+v.Value)
		} else if v.Value != corev1.TerminationMessagePathDefault {
			t.Errorf("the termination message goes to %q", v.Value)
		}
		if host, port, err := net.SplitHostPort(v.Value); err == nil && host == "" {
			listensOn[port] = v.Name
		}
	}
	for _, port := range container.Ports {
		listensOn[port.Name] = listensOn[fmt.Sprint(port.ContainerPort)]
	}

	if pod.TerminationGracePeriodSeconds != nil {
		t.Error("the app assumes the default limit")
	}
	s := wantFit(t, append(env, "LASTCALL_PLATFORM=kubernetes"), 30*time.Second)
	s.WantText("max_delay=")
	addrs := map[string]string{"HTTP_ADDR": s.public, "ADMIN_ADDR": s.admin, "GRPC_ADDR": s.grpc}
	for _, p := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if p.GRPC != nil {
			addr := addrs[listensOn[fmt.Sprint(p.GRPC.Port)]]
			launch(t, exec.Command(binary(probe), "-addr", addr, "-service", *p.GRPC.Service, "-connect-timeout", "30s", "-rpc-timeout", "30s")).wantExit(0)
		} else if addr := addrs[listensOn[p.HTTPGet.Port.String()]]; addr == "" || statusOf(addr+p.HTTPGet.Path) != http.StatusOK {
			t.Errorf("the kubelet could not pass %v", p.HTTPGet)
		}
	}
}

// The kernel gives PID 1 no default action for a signal, so a program that is slow
// to handle SIGTERM ignores it.
func TestAsPID1(t *testing.T) {
	namespace := func() *syscall.SysProcAttr {
		return &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
	}
	trial := exec.Command("true")
	trial.SysProcAttr = namespace()
	if err := trial.Run(); err != nil {
		testkit.Unavailable(t, fmt.Sprint("this user cannot make a PID namespace: ", err))
	}
	message := filepath.Join(t.TempDir(), "termination-log")
	s := newService(t, orders, "TERMINATION_LOG="+message, "LASTCALL_GRACE_PERIOD=200ms")
	cmd := s.command()
	cmd.SysProcAttr = namespace()
	s.startWith(cmd)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	testkit.Must(t, err)
	if !regexp.MustCompile(`NSpid:.*\s1\n`).Match(status) {
		t.Fatalf("it is not PID 1:\n%s", status)
	}
	s.begin("/slow?for=1m")
	s.stop(1)
	if got, err := os.ReadFile(message); !strings.HasPrefix(string(got), "stopped by force") || !strings.Contains(string(got), "cut: public: GET /slow") {
		t.Errorf("termination message: %q, %v", got, err)
	}
}
