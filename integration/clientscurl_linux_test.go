package integration

import (
	"math"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

func (s *site) runCurl(d door, args ...string) script {
	version := "--http1.1"
	if d.protocol == rig.ProtocolHTTP2 {
		version = "--http2"
	}
	args = append([]string{"--disable", "--silent", "--show-error", "--insecure", "--no-buffer", version}, args...)
	return s.runScript(exec.Command(testkit.Need(s.t, "curl", "curl"), args...))
}

func TestClientsOnCurl(t *testing.T) {
	t.Parallel()
	cases := sideBySide{t: t}
	defer cases.wait()
	// Debian 12's curl cannot reuse a connection of HTTP/2 without TLS, so that door is left out.
	cases.each([]door{doorHTTP1, doorHTTP1TLS, doorHTTP2TLS}, "polling", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{RoundTrip: 300 * time.Millisecond})
		var pollers []script
		for range 6 {
			pollers = append(pollers, s.runCurl(d, "--verbose", "--fail", "--fail-early", "--rate", "2/s", "--data", "x", d.url("/work?n=[1-200]")))
			time.Sleep(80 * time.Millisecond) // To spread them over their period.
		}
		for _, curl := range pollers {
			testkit.Eventually(t, "two answers", func() bool { return len(curlAnswer.FindAllString(curl.Output(), 2)) == 2 })
		}
		s.stop(0)
		for _, curl := range pollers {
			curl.wantCurlRefused()
		}
		if logged := s.lossesLogged(); len(logged) > 0 {
			t.Errorf("the log reports lost requests: %v", logged)
		}
	})
	cases.run("early hints in the delay", func(t *testing.T) {
		s := openSite(t, lab.Path{}, "PRE_STOP_DELAY=10m")
		curl := s.runCurl(doorHTTP2TLS, "--include", "--rate", "5/s", "--write-out", " after %{num_connects} connects\n",
			doorHTTP2TLS.url("/hints?n=[1-300]"))
		curl.awaitLines(" connects", 1)
		s.Signal(syscall.SIGTERM)
		s.awaitReadiness(http.StatusServiceUnavailable)
		n := strings.Count(curl.Output(), " connects\n") + 3
		curl.awaitLines(" connects", n)
		// curl connects again after a GOAWAY.
		answers := strings.SplitAfter(curl.Output(), " connects\n")[1:n]
		for _, answer := range answers {
			if !regexp.MustCompile(`(?s)^HTTP/2 103 .*HTTP/2 200 .*ok after 0 connects`).MatchString(answer) {
				t.Errorf("got %q, want 103 and then 200 on the first connection", answer)
			}
		}
	})
}

var (
	curlAnswer = regexp.MustCompile(`< HTTP/\S+ 200`)
	curlGoAway = regexp.MustCompile(`GOAWAY, error=0, last_stream=(\d+)`)
)

// wantCurlRefused wants a verbose curl to end at a request that is safe to retry.
func (c script) wantCurlRefused() {
	c.t.Helper()
	testkit.Eventually(c.t, "curl to give up", func() bool { return strings.Contains(c.Output(), "curl: (") })
	out := c.Output()
	// curl 7.88 may give up on a request that crosses a GOAWAY, whichever server sent it. Nothing is
	// lost if every stream that the server took was answered. The first GOAWAY takes all that curl opens.
	if goAways := curlGoAway.FindAllStringSubmatch(out, -1); goAways != nil {
		goAway := goAways[len(goAways)-1]
		if goAway[1] == strconv.Itoa(math.MaxInt32) {
			goAway[1] = strconv.Itoa(2*strings.Count(out, "Using Stream ID") - 1)
		}
		if answered := 2*len(curlAnswer.FindAllString(out, -1)) - 1; goAway[1] != strconv.Itoa(answered) {
			c.t.Errorf("the server took streams up to %s, and answered them up to %d", goAway[1], answered)
		}
		return
	}
	c.wantExit(7) // It could not connect.
	if strings.Count(out, "Connection died, retrying") > strings.Count(out, "REFUSED_STREAM, retrying") {
		c.t.Error("curl lost a request, and hid that by sending it again")
	}
}
