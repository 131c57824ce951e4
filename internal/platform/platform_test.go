package platform

import (
	"slices"
	"strings"
	"testing"
)

// with returns an ordinary process that has the named variables.
func with(variables ...string) Process {
	return Process{PID: 40, Parent: 30, Init: "systemd", Getenv: func(name string) string {
		if slices.Contains(variables, name) {
			return "set"
		}
		return ""
	}}
}

func (p Process) under(init string, pid, parent int) Process {
	p.Init, p.PID, p.Parent = init, pid, parent
	return p
}

func (p Process) atTerminal() Process {
	p.Terminal = true
	return p
}

func TestGuess(t *testing.T) {
	const pod = "KUBERNETES_SERVICE_HOST"
	for name, test := range map[string]struct {
		process Process
		want    string
	}{
		"a laptop":                      {with(), ""},
		"a pod":                         {with(pod), "kubernetes"},
		"Knative":                       {with("K_SERVICE", pod), "kubernetes"},
		"a Cloud Run service":           {with("K_SERVICE").under("app", 1, 0), "cloud-run"},
		"a Cloud Run job":               {with("CLOUD_RUN_JOB"), "cloud-run"},
		"Fly.io":                        {with("FLY_MACHINE_ID"), "fly"},
		"Nomad":                         {with("NOMAD_ALLOC_ID").under("app", 1, 0), "nomad"},
		"ECS":                           {with("ECS_CONTAINER_METADATA_URI_V4"), "ecs"},
		"Heroku":                        {with("DYNO"), "heroku"},
		"Docker":                        {with().under("app", 1, 0), "docker"},
		"docker run --init":             {with().under("docker-init", 7, 1), "docker"},
		"docker exec":                   {with().under("docker-init", 7, 0), ""},
		"a service of systemd":          {with().under("systemd", 700, 1), ""},
		"a script in a container":       {with().under("bash", 7, 1), ""},
		"a shell in a pod":              {with(pod).atTerminal(), ""},
		"a CI job in a pod":             {with(pod, "GITLAB_CI"), ""},
		"an image that has CI":          {with(pod, "CI"), "kubernetes"},
		"a pod with a terminal":         {with(pod).under("app", 1, 0).atTerminal(), "kubernetes"},
		"the same, sharing process ids": {with(pod).under("pause", 7, 0).atTerminal(), "kubernetes"},
	} {
		if got := test.process.Guess().Name; got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWhoRepeatsSIGTERM(t *testing.T) {
	goZero := with().atTerminal()
	goZero.GoZero = true
	got := []bool{with().RepeatsSIGTERM(), with("INVOCATION_ID").RepeatsSIGTERM(), with("INVOCATION_ID").atTerminal().RepeatsSIGTERM(), goZero.RepeatsSIGTERM()}
	if want := []bool{false, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("nothing, systemd, a desktop's terminal and go-zero gave %v, want %v", got, want)
	}
}

func TestNamesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{" Kubernetes\n": "kubernetes", "K8s": "kubernetes", "Cloud Run": "cloud-run", "cloudrun": "cloud-run", "Fly.io": "fly", "podman": "docker"} {
		if p, err := Named(typed); p.Name != want {
			t.Errorf("%q gave %q and %v, want %q", typed, p.Name, err, want)
		}
	}
	if _, err := Named("mars"); err == nil || !strings.Contains(err.Error(), "kubernetes, cloud-run") {
		t.Errorf("an unknown name gave %v, want the known ones", err)
	}
}
