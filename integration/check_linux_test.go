package integration

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

// runCheck checks the program that cmd would run. CHECK_RUNS repeats it, for the figures in the manual.
func runCheck(t *testing.T, cmd *exec.Cmd, flags string, judge func(r check.Report, causes []check.Cause), more ...string) {
	if testing.Short() {
		t.Skip("a check takes seconds")
	}
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("CHECK_RUNS"), "1"))
	testkit.Must(t, err)
	for range runs {
		run := exec.Command(binary(checker), slices.Concat(strings.Fields("check --json "+flags), more, []string{"--"}, cmd.Args)...)
		run.Env = cmd.Env
		began := time.Now()
		out, _ := run.Output() // The report has the exit code.
		var r check.Report
		if err := json.Unmarshal(out, &r); err != nil || len(r.Stops) == 0 {
			t.Fatalf("%v: %s", err, out)
		}
		var causes []check.Cause
		for _, f := range r.Findings {
			causes = append(causes, f.Cause)
		}
		judge(r, causes)
		if t.Failed() {
			t.Fatalf("%s", out)
		}
		lost := 0
		for _, stop := range r.Stops {
			lost += stop.Lost
		}
		t.Logf("%s in %v, with %d lost in %d stops: %v", r.Verdict, time.Since(began).Round(time.Second/10), lost, len(r.Stops), causes)
	}
}

func TestCheckPassesTheFixture(t *testing.T) {
	secure, secureRPC := testaddr.Free(t), testaddr.Free(t)
	s := newService(t, fixture, "TLS_ADDR="+secure, "GRPC_TLS_ADDR="+secureRPC)
	for name, flags := range map[string]string{
		"plain": fmt.Sprintf("--http http://%s/work?ms=5 --http2 http://%[1]s/work?ms=5 --grpc %s", s.public, s.grpc),
		"TLS": fmt.Sprintf("--insecure --http https://%s/work?ms=5 --http2 https://%[1]s/work?ms=5 --grpc-tls --grpc %s --grpc-method grpc.testing.TestService/UnaryCall",
			secure, secureRPC),
	} {
		t.Run(name, func(t *testing.T) {
			runCheck(t, s.command(), flags+" --ready http://"+s.admin+"/readyz", func(r check.Report, causes []check.Cause) {
				if r.Verdict != check.Passed {
					t.Errorf("%s: %v", r.Verdict, causes)
				}
			})
		})
	}
}

func TestCheckVerifiesTheOrders(t *testing.T) {
	requests, err := os.ReadFile(filepath.Join(orders, "orders.http"))
	testkit.Must(t, err)
	for name, want := range map[string][]check.Cause{"kept": nil, "scratch": {check.WorkLost}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s := newService(t, orders, "PATH="+binaries+":/bin")
			cmd := s.command()
			if want == nil {
				cmd.Env = append(cmd.Env, "DATABASE_FILE="+filepath.Join(dir, "orders.db"))
			}
			file := filepath.Join(dir, "orders.http")
			testkit.Must(t, os.WriteFile(file, []byte(strings.NewReplacer("127.0.0.1:8080", s.public, "127.0.0.1:9090", s.grpc).Replace(string(requests))), 0o600))
			runCheck(t, cmd, "--stops 1 --requests "+file, func(r check.Report, causes []check.Cause) {
				if !slices.Equal(causes, want) || r.Problem != "" || r.Stops[0].Verified == 0 {
					t.Errorf("found %v, want %v", causes, want)
				}
			}, "--verify", "orders verify")
		})
	}
}

// A stranger is a program that does not use the library.
type stranger struct {
	program, debianPackage, args string
	signal                       syscall.Signal
	// http2 is the variable that has its address for HTTP/2, and goAways is how many it sends there.
	http2   string
	goAways int
	// exit is its exit code, or -1 if the signal ends it.
	exit int
	// Whether a request meets the causes in may is a matter of chance.
	want, may []check.Cause
}

func TestCheckAgreesWithAPlainSocket(t *testing.T) {
	kept, fresh, died := []check.Cause{check.KeptClosed}, []check.Cause{check.AcceptedReset}, []check.Cause{check.DiedAtSignal}
	midway := []check.Cause{check.WorkCut, check.AnswerChanged} // Tomcat answers 400 to a request that it was reading.
	held := []check.Cause{check.AcceptedReset, check.Outlasted}
	both := slices.Concat(kept, fresh)
	const (
		term     = syscall.SIGTERM
		nginx    = "-p $DIR -c nginx.conf"
		gunicorn = "--chdir $DIR -b $ADDR app:wsgi"
		uvicorn  = "--app-dir $DIR --host $HOST --port $PORT app:asgi"
		puma     = "-b tcp://$ADDR $DIR/config.ru"
		catalina = "/usr/share/tomcat10/bin/catalina.sh"
	)
	for name, s := range map[string]stranger{
		"Shutdown":                {usual, "", "", term, "", 0, 0, both, nil},
		"nginx":                   {"nginx", "nginx", nginx, term, "ADDR2", 0, 0, both, nil},
		"nginx, QUIT":             {"nginx", "nginx", nginx, syscall.SIGQUIT, "ADDR2", 1, 0, []check.Cause{check.KeptClosed, check.OneGoAway}, fresh},
		"Caddy":                   {"caddy", "caddy", "run --config $DIR/Caddyfile", term, "", 0, 0, kept, fresh},
		"Node":                    {"node", "nodejs", "$DIR/server.js", term, "", 0, -1, died, nil},
		"Node, close":             {"node", "nodejs", "$DIR/server.js close", term, "", 0, 0, kept, held},
		"Python":                  {"/usr/bin/python3", "python3", "-m http.server -p HTTP/1.1 -d $DIR -b $HOST $PORT", term, "", 0, -1, died, nil},
		"HAProxy, USR1":           {"haproxy", "haproxy", "-f $DIR/haproxy.cfg", syscall.SIGUSR1, "", 0, 0, nil, nil},
		"gunicorn":                {"gunicorn", "gunicorn", gunicorn, term, "", 0, 0, fresh, nil},
		"gunicorn, threads":       {"gunicorn", "gunicorn", "--threads 8 " + gunicorn, term, "", 0, 0, kept, held},
		"gunicorn, no keep-alive": {"gunicorn", "gunicorn", "--threads 8 --keep-alive 0 " + gunicorn, term, "", 0, 0, nil, fresh},
		"uvicorn":                 {"uvicorn", "uvicorn", uvicorn, term, "", 0, 0, both, nil},
		"uvicorn, no keep-alive":  {"uvicorn", "uvicorn", "--header connection:close " + uvicorn, term, "", 0, 0, fresh, nil},
		"Puma":                    {"puma", "puma", puma, term, "", 0, -1, fresh, kept},
		"Puma, drain_on_shutdown": {"puma", "puma", "-C $DIR/puma.rb " + puma, term, "", 0, -1, nil, fresh},
		"Tomcat":                  {catalina, "tomcat10-common", "run -config $DIR/server.xml", term, "", 0, 143, both, midway},
		"Tomcat, a graceful stop": {catalina, "tomcat10-common", "run -config $DIR/graceful.xml", term, "", 0, 143, nil, slices.Concat(fresh, midway)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			vars := map[string]string{"DIR": t.TempDir(), "ADDR": testaddr.Free(t), "ADDR2": testaddr.Free(t)}
			vars["HOST"], vars["PORT"], _ = net.SplitHostPort(vars["ADDR"])
			newCommand := s.prepare(t, vars)
			flags := fmt.Sprintf("--stops %s --start-limit 5m --signal %d --http %s", cmp.Or(os.Getenv("CHECK_STOPS"), "3"), s.signal, vars["ADDR"])
			if s.http2 != "" {
				flags += " --http2 " + vars[s.http2]
			}
			runCheck(t, newCommand(), flags, func(_ check.Report, causes []check.Cause) {
				causes = slices.DeleteFunc(slices.Clone(causes), func(c check.Cause) bool { return slices.Contains(s.may, c) })
				if !slices.Equal(causes, s.want) {
					t.Errorf("found %v, want %v", causes, s.want)
				}
			})
			s.confirm(t, newCommand, vars)
		})
	}
}

// confirm holds the verdict against plain sockets. A loss that the verdict denies must never show. One that it
// names must show in some stop: Puma, for one, answers a connection that it was still handing to its reactor.
func (s stranger) confirm(t *testing.T, newCommand func() *exec.Cmd, vars map[string]string) {
	want := s.want
	if slices.Contains(want, check.DiedAtSignal) {
		want = []check.Cause{check.AcceptedReset, check.KeptClosed}
	}
	unseen := slices.DeleteFunc(slices.Clone(want), func(c check.Cause) bool { return c == check.OneGoAway })
	for range 10 {
		for _, cause := range s.witness(t, launch(t, newCommand()), vars) {
			if !slices.Contains(want, cause) && !slices.Contains(s.may, cause) {
				t.Errorf("a plain socket met %s, which the check did not find", cause)
			}
			unseen = slices.DeleteFunc(unseen, func(c check.Cause) bool { return c == cause })
		}
		if len(unseen) == 0 {
			return
		}
	}
	t.Errorf("no plain socket met %v, which the check found", unseen)
}

func (s stranger) prepare(t *testing.T, vars map[string]string) func() *exec.Cmd {
	expand := func(text string) string { return os.Expand(text, func(name string) string { return vars[name] }) }
	files, err := filepath.Glob("testdata/check/*")
	testkit.Must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(filepath.Join(vars["DIR"], filepath.Base(file)), []byte(expand(string(text))), 0o600))
	}
	program := binary(s.program)
	if s.debianPackage != "" {
		program = testkit.Need(t, s.program, s.debianPackage)
	}
	return func() *exec.Cmd {
		cmd := exec.Command(program, strings.Fields(expand(s.args))...)
		cmd.Env = []string{"HTTP_ADDR=" + vars["ADDR"], "HOME=" + vars["DIR"], "CATALINA_BASE=" + vars["DIR"], "PATH=" + os.Getenv("PATH")}
		cmd.Env = append(cmd.Env, "JAVA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC") // These shorten a JVM's start.
		return cmd
	}
}

// witness uses none of the checker's code. It holds a used connection and two new ones through a stop, and
// returns how the requests that come a little late are lost.
func (s stranger) witness(t *testing.T, p *process, vars map[string]string) (lost []check.Cause) {
	testkit.Eventually(t, "an answer", func() bool { return statusOf(vars["ADDR"]) == http.StatusOK })
	dial := func(addr string) net.Conn {
		c, err := net.Dial("tcp", addr)
		testkit.Must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		testkit.Must(t, c.SetDeadline(time.Now().Add(testkit.Patience)))
		return c
	}
	ask := func(c net.Conn) (keepsAlive bool, err error) {
		_, _ = fmt.Fprintf(c, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", vars["ADDR"])
		resp, err := http.ReadResponse(bufio.NewReader(c), nil)
		if err != nil {
			return false, err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return !resp.Close, err
	}
	kept := dial(vars["ADDR"])
	keepsAlive, err := ask(kept)
	testkit.Must(t, err)
	// A server with one worker takes the first of these, and leaves the second in the queue.
	first, second := dial(vars["ADDR"]), dial(vars["ADDR"])
	var frames *http2.Framer
	if s.http2 != "" {
		c := dial(vars[s.http2])
		frames = http2.NewFramer(c, c)
		_, _ = io.WriteString(c, http2.ClientPreface)
		testkit.Must(t, frames.WriteSettings())
		_, err := frames.ReadFrame()
		testkit.Must(t, err)
	}

	p.Signal(s.signal)
	select {
	case <-p.Exited:
	case <-time.After(2 * time.Second): // A program that is still there is waiting for this client.
	}
	loses := func(c net.Conn) bool {
		defer c.Close()
		_, err := ask(c)
		return err != nil
	}
	lostFirst, lostSecond := loses(first), loses(second)
	if lostFirst || lostSecond {
		lost = append(lost, check.AcceptedReset)
	}
	if keepsAlive && loses(kept) {
		lost = append(lost, check.KeptClosed)
	}
	goAways := 0
	for frames != nil {
		if frame, err := frames.ReadFrame(); err != nil {
			break
		} else if frame.Header().Type == http2.FrameGoAway {
			goAways++
		}
	}
	p.wantExit(s.exit)
	if goAways != s.goAways {
		t.Errorf("%d GOAWAY frames came, want %d", goAways, s.goAways)
	}
	return lost
}

func TestDockerfilesHealthCheck(t *testing.T) {
	var args []string
	testkit.Must(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^HEALTHCHECK .*CMD (.*)$`).FindStringSubmatch(readExample(t, "Dockerfile"))[1]), &args))
	s := newService(t, orders)
	probe := func() int {
		cmd := exec.Command(binary(args[0]), args[1], strings.Replace(args[2], "127.0.0.1:8081", s.admin, 1))
		_ = cmd.Run() // The code is read from ProcessState.
		return cmd.ProcessState.ExitCode()
	}
	before := probe()
	s.start()
	if before != 1 || probe() != 0 {
		t.Errorf("the probe exits with %d before the start, and %d after it", before, probe())
	}
}
