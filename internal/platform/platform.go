// Package platform knows how the usual platforms stop a process, and which of them this
// process runs on. It makes no network call to find out.
package platform

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

// A Platform is something that runs a process and stops it, with its default settings.
type Platform struct {
	Name   string
	Signal syscall.Signal // The platform asks for a stop with this signal.
	Limit  time.Duration  // It kills the process this long after the signal.
	Lag    time.Duration  // New requests must be expected for this long after the signal.

	variables []string // It sets one of these in the environment.
}

// All returns the platforms in the order in which they are looked for. Kubernetes comes first,
// since Knative sets Cloud Run's variable too, and Docker last, since the others run containers.
func All() []Platform {
	return []Platform{
		{"kubernetes", syscall.SIGTERM, 30 * time.Second, 5 * time.Second, []string{"KUBERNETES_SERVICE_HOST"}},
		{"cloud-run", syscall.SIGTERM, 10 * time.Second, 0, []string{"K_SERVICE", "CLOUD_RUN_JOB", "CLOUD_RUN_WORKER_POOL"}},
		{"fly", syscall.SIGINT, 5 * time.Second, 0, []string{"FLY_MACHINE_ID"}},
		{"nomad", syscall.SIGINT, 5 * time.Second, 0, []string{"NOMAD_ALLOC_ID"}},
		{"ecs", syscall.SIGTERM, 30 * time.Second, 0, []string{"ECS_CONTAINER_METADATA_URI_V4"}},
		{"heroku", syscall.SIGTERM, 30 * time.Second, 0, []string{"DYNO"}},
		{"docker", syscall.SIGTERM, 10 * time.Second, 0, nil},
	}
}

// Named returns a platform by its name as people type it, such as "Cloud Run" or "k8s".
func Named(name string) (Platform, error) {
	squeeze := strings.NewReplacer(" ", "", "-", "", "_", "", ".", "").Replace
	wanted := squeeze(strings.ToLower(strings.TrimSpace(name)))
	if usual, ok := map[string]string{"k8s": "kubernetes", "flyio": "fly", "podman": "docker", "fargate": "ecs"}[wanted]; ok {
		wanted = usual
	}
	var names []string
	for _, p := range All() {
		if squeeze(p.Name) == wanted {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Platform{}, fmt.Errorf("no such platform: want one of %s", strings.Join(names, ", "))
}
