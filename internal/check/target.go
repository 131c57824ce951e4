package check

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lastcall/lastcall/internal/check/client"
	"github.com/lastcall/lastcall/internal/check/httpfile"
)

// uniqueMark stands where each request gets a UUID of its own. It has the form of one, so it
// survives parsing as a URL or as JSON, and can be replaced inside an encoded protobuf message.
const uniqueMark = "1a57ca11-0000-4000-8000-000000000000"

// A Spec is a target as a person wrote it.
type Spec struct {
	Protocol client.Protocol
	// For gRPC, URL is an address and Method is the method's full name, which may also follow the address.
	Title, Method, URL string
	// Header has lines of the form "Name: value". Of two with one name, both are sent.
	Header []string
	// For gRPC, Body is JSON or protobuf's binary form.
	Body   []byte
	Expect Expectation
	// TLS is used if the URL asks for it, and for any gRPC address if GRPCTLS is set.
	TLS     *tls.Config
	GRPCTLS bool
	// Secrets are values from the environment, which are never printed.
	Secrets []string
}

// A Target is an endpoint, and the request that its clients send.
type Target struct {
	// Name is safe to print.
	Name, Title string
	client.Endpoint
	expect  Expectation
	secrets []string
	// Unique says whether each request carries a UUID of its own.
	Unique bool

	json bool // Body is a gRPC message in JSON, which reflection has yet to encode.

	// The first stop learns these from the server.
	surveyed  bool
	webSocket bool
	keepOpen  bool // The gRPC method takes a stream and returns one.
	mayStream bool // The gRPC method returns a stream.
	streams   bool // The answer does not end by itself.
	silent    bool // The stream stays open without a first message.
}

// NewTarget checks a spec. No error holds a password, a query, or a value from a header or a body.
func NewTarget(s Spec) (*Target, error) {
	s.URL = httpfile.Unique.ReplaceAllString(strings.TrimSpace(s.URL), uniqueMark)
	s.Body = httpfile.Unique.ReplaceAll(s.Body, []byte(uniqueMark))
	s.Method = strings.TrimSpace(s.Method)
	u, err := parseURL(s.URL)
	if err != nil {
		return nil, err
	}
	t := &Target{Title: s.Title, expect: s.Expect.forProtocol(s.Protocol), secrets: slices.Clone(s.Secrets)}
	t.Endpoint = client.Endpoint{Protocol: s.Protocol, Host: u.Host, Header: make(http.Header), Body: s.Body}
	port := "80"
	if slices.Contains([]string{"https", "wss", "grpcs"}, u.Scheme) || s.Protocol == client.GRPC && s.GRPCTLS {
		t.TLS, port = s.TLS, "443"
	}
	t.Addr = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	if err := t.setHeader(s.Header, u.User); err != nil {
		return nil, err
	}
	t.Unique = strings.Contains(fmt.Sprint(s.URL, t.Header, string(s.Body)), uniqueMark)
	t.secrets = slices.Concat(t.secrets, headerValues(t.Header), formValues(u.RawQuery), bodyValues(s.Body))
	if s.Protocol == client.GRPC {
		return t, t.setCall(s, u)
	}
	return t, t.setRequest(s, u)
}

// parseURL takes "localhost:8080/x" and ":8080" as curl would.
func parseURL(text string) (*url.URL, error) {
	if !regexp.MustCompile(`^\w+://`).MatchString(text) {
		text = "http://" + text
	}
	u, err := url.Parse(strings.Replace(text, "://:", "://localhost:", 1))
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "ws", "wss", "grpc", "grpcs"}, u.Scheme) {
		return nil, errors.New("want an address such as localhost:8080, or a URL such as http://127.0.0.1:8080/path")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("want a port from 1 to 65535")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

func (t *Target) setHeader(lines []string, user *url.Userinfo) error {
	for i, line := range lines {
		name, value, found := strings.Cut(httpfile.Unique.ReplaceAllString(line, uniqueMark), ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch {
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return fmt.Errorf("header number %d: want 'Name: value'", i+1)
		case name == "Host":
			t.Host = value
			t.secrets = append(t.secrets, value)
		case name == "Upgrade" && strings.EqualFold(value, "websocket"):
			t.webSocket = true
		case name == "Upgrade" || name == "Connection" && strings.EqualFold(value, "close"):
			return fmt.Errorf("header number %d: the clients manage %s themselves", i+1, name)
		case slices.Contains([]string{"Connection", "Content-Length", "Keep-Alive", "Transfer-Encoding", "Sec-Websocket-Key", "Sec-Websocket-Version"}, name):
			// These come with a request that was copied from a browser, and the clients write their own.
		case name == "Accept-Encoding" && t.expect.Text != "":
			// The text would not be found in a compressed answer.
		default:
			t.Header.Add(name, value)
		}
	}
	if user != nil {
		password, _ := user.Password()
		t.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	return nil
}

func (t *Target) setRequest(s Spec, u *url.URL) error {
	t.webSocket = t.webSocket || strings.HasPrefix(u.Scheme, "ws")
	t.Method, t.Path = cmp.Or(strings.ToUpper(s.Method), http.MethodGet), u.RequestURI()
	if len(t.Body) > 0 && !t.webSocket {
		t.Method = cmp.Or(strings.ToUpper(s.Method), http.MethodPost)
		if t.Header["Content-Type"] == nil {
			t.Header.Set("Content-Type", contentTypeOf(t.Body))
		}
	}
	path := redactor(s.Secrets).hide(u.EscapedPath())
	t.Name = u.Scheme + "://" + u.Host + strings.ReplaceAll(path, uniqueMark, "{{$uuid}}")
	switch {
	case !httpguts.ValidHeaderFieldName(t.Method): // Both are tokens.
		return errors.New("want a method such as POST")
	case strings.HasPrefix(u.Scheme, "grpc"):
		return errors.New("this is an address for --grpc")
	case t.webSocket && (t.Protocol != client.HTTP1 || t.Method != http.MethodGet):
		return errors.New("a WebSocket opens with a GET over HTTP/1.1")
	}
	return nil
}

// contentTypeOf returns what curl would send, unless the body is JSON.
func contentTypeOf(body []byte) string {
	if isJSON(body) {
		return "application/json"
	}
	return "application/x-www-form-urlencoded"
}

// isJSON reports whether the body is an object or an array.
func isJSON(body []byte) bool {
	body = bytes.TrimSpace(body)
	return len(body) > 0 && (body[0] == '{' || body[0] == '[') && json.Valid(body)
}

func (t *Target) setCall(s Spec, u *url.URL) error {
	method := cmp.Or(strings.Trim(u.Path, "/"), s.Method, healthMethod)
	parts := regexp.MustCompile(`^[/.]?(\w[\w.]*)[./](\w+)$`).FindStringSubmatch(method)
	if parts == nil {
		return errors.New("want a gRPC method such as orders.v1.Orders/Get")
	}
	t.Name, t.Path = t.Addr, "/"+parts[1]+"/"+parts[2]
	t.Header.Del("Content-Type")
	t.json = isJSON(t.Body)
	if !t.json && proto.Unmarshal(t.Body, new(emptypb.Empty)) != nil {
		return errors.New("the gRPC message is neither valid JSON nor protobuf's binary form")
	}
	return nil
}

// CheckLocal returns [ErrNotLocal] if the target may be on another machine.
func (t *Target) CheckLocal() error {
	host, _, _ := net.SplitHostPort(t.Addr) // NewTarget joined it.
	_, err := localAddresses(host)
	return err
}

// request returns the next request, with its unique value if it has one.
func (t *Target) request() (req client.Request, unique string) {
	req = t.Request()
	req.WebSocket, req.KeepOpen = t.webSocket, t.keepOpen
	if !t.Unique {
		return req, ""
	}
	unique = newUUID()
	req.Path = strings.ReplaceAll(req.Path, uniqueMark, unique)
	req.Body = bytes.ReplaceAll(req.Body, []byte(uniqueMark), []byte(unique))
	req.Header = req.Header.Clone()
	for _, values := range req.Header {
		for i, value := range values {
			values[i] = strings.ReplaceAll(value, uniqueMark, unique)
		}
	}
	return req, unique
}

// newUUID returns a random one, of version 4.
func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	b[6] = b[6]&0x0f | 0x40
	b[8] = b[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// report returns the target's names, with no counts yet.
func (t *Target) report() TargetReport {
	r := TargetReport{Name: t.Name, Title: t.Title, Protocol: t.Protocol, Method: t.Method}
	if t.Protocol == client.GRPC {
		r.Method = strings.TrimPrefix(t.Path, "/")
	}
	return r
}

// label names the target in a sentence.
func (t *Target) label() string { return t.report().Label() }
