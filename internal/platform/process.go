package platform

import (
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strings"
)

// A Process is the evidence of where a process runs.
type Process struct {
	Getenv      func(name string) string
	PID, Parent int
	Init        string // This is the name of the program that has process id 1.
	Terminal    bool   // The standard input is a terminal.
	GoZero      bool   // The program links go-zero.
}

// This returns the evidence on the calling process.
func This() Process {
	commandLine, _ := os.ReadFile("/proc/1/cmdline") // Where there is no such file, there is no container.
	program, _, _ := strings.Cut(string(commandLine), "\x00")
	return Process{
		Getenv: os.Getenv, PID: os.Getpid(), Parent: os.Getppid(), Init: path.Base(program),
		Terminal: readsTerminal(), GoZero: links("github.com/zeromicro/go-zero"),
	}
}

func readsTerminal() bool {
	input, err := os.Stdin.Stat()
	if err != nil || input.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && !os.SameFile(input, null)
}

func links(module string) bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.ContainsFunc(build.Deps, func(m *debug.Module) bool { return m.Path == module })
}

// Guess returns the platform that will stop the process, or the zero Platform if there is none.
func (p Process) Guess() Platform {
	if p.isGuest() {
		return Platform{}
	}
	for _, candidate := range All() {
		if p.hasAny(candidate.variables...) || candidate.variables == nil && p.leadsContainer() {
			return candidate
		}
	}
	return Platform{}
}

// leadsContainer reports whether the process is the one that a container was started for.
func (p Process) leadsContainer() bool {
	inits := []string{"docker-init", "podman-init", "catatonit", "tini", "tini-static", "dumb-init"}
	return p.PID == 1 || p.Parent == 1 && slices.Contains(inits, p.Init)
}

// isGuest reports whether a developer's shell or a CI job started the process, which then has
// a platform's variables only by inheritance. The variable CI is no evidence, since images
// that are deployed may have it too, and a wrong answer there would lose requests.
func (p Process) isGuest() bool {
	// The parent is 0 if the container's runtime started the process, as in a pod that shares its process ids.
	if p.leadsContainer() || p.Parent == 0 {
		return false
	}
	return p.Terminal || p.hasAny("GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "CIRCLECI", "TF_BUILD", "JENKINS_NODE_COOKIE", "TEAMCITY_VERSION")
}

// RepeatsSIGTERM reports whether systemd or go-zero, which send SIGTERM again by themselves,
// are at work. A desktop's terminal has systemd's variables too.
func (p Process) RepeatsSIGTERM() bool {
	return p.GoZero || !p.Terminal && p.hasAny("INVOCATION_ID", "NOTIFY_SOCKET")
}

func (p Process) hasAny(variables ...string) bool {
	return slices.ContainsFunc(variables, func(name string) bool { return p.Getenv(name) != "" })
}
