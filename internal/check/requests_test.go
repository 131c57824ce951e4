package check

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// read returns a line for each request of a file, which has body.json beside it.
func read(t *testing.T, text string) (string, error) {
	t.Setenv("TOKEN", "hunter2\n")
	dir := t.TempDir()
	for name, text := range map[string]string{"a.http": text, "body.json": `{"t":"{{TOKEN}}"}`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	targets, err := ReadRequests(filepath.Join(dir, "a.http"), Spec{Header: []string{"Accept: common"}})
	var lines []string
	for _, target := range targets {
		lines = append(lines, fmt.Sprintf("%s %s %v %q %v", target.label(), target.Path, target.Header, target.Body, target.expect))
	}
	return strings.Join(lines, "\n"), err
}

func TestAFileAsEditorsSaveIt(t *testing.T) {
	const file = `@host = localhost:1
@base = http://{{host}}

### Place an order
# @expect-status 201, 202
// @expect-text id
POST {{base}}/orders
    ?a=1
    &b=2 HTTP/1.1
# A comment.
Authorization: Bearer {{$processEnv TOKEN}}
accept: own
Content-Length: 99

{
  "item": "tea"
}

# Another comment.

###
{{ base }}/hooks/{{$env.TOKEN}} HTTP/2
`
	const want = `POST http://localhost:1/orders (Place an order) /orders?a=1&b=2 map[Accept:[own] Authorization:[Bearer hunter2] Content-Type:[application/json]] "{\n  \"item\": \"tea\"\n}" {[201 Created 202 Accepted] id}
http://localhost:1/hooks/[hidden] over HTTP/2 /hooks/hunter2 map[Accept:[common]] "" {[] }`
	for name, text := range map[string]string{
		"clean": file, "from Windows": "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), "with CR": strings.ReplaceAll(file, "\n", "\r"),
		"with no last newline": strings.TrimSpace(file), "with empty blocks": "\n###\n" + file + "\n###\n\n",
	} {
		if got, err := read(t, text); got != want || err != nil {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestEachFormOfRequest(t *testing.T) {
	for text, want := range map[string]string{
		"get /x\nHost: localhost:1":                                               "http://localhost:1/x ",
		"GET :1\nAuthorization: Basic me hunter2":                                 "Basic bWU6aHVudGVyMg==",
		"POST :1\nContent-Type: application/x-www-form-urlencoded\n\na=1\n  &b=2": `"a=1&b=2"`,
		"POST :1\nContent-Type: multipart/form-data; boundary=b\n\n--b\n\n--b--":  `"--b\r\n\r\n--b--\r\n"`,
		"POST :1\n\n< ./body.json":                                                `{{TOKEN}}`,
		"POST :1\n\n<@ body.json":                                                 `hunter2`,
		"POST :1\n\nx\n\n> {%\n client.log(1)\n%}":                                ` "x" `,
		"GET :1\n> {% client.log(1) %}":                                           `map[Accept:[common]] "" `,
		"# @name first\nGET :1/{{$guid}}":                                         "/{{$uuid}} (first)",
		"GRPC localhost:1/a.B/C\n\n{}":                                            "localhost:1/a.B/C over gRPC",
		"WEBSOCKET ws://localhost:1/\n\nhello":                                    `ws://localhost:1/ / map[Accept:[common]] "hello"`,
		"GET {{late}}\n###\n@late = :1/x":                                         "http://localhost:1/x ",
	} {
		if got, err := read(t, text); !strings.Contains(got, want) || err != nil {
			t.Errorf("%q: got %s and %v, want %s", text, got, err, want)
		}
	}
}

func TestABadFileNamesTheLineAndNoValue(t *testing.T) {
	bomb := "@a0 = " + strings.Repeat("x", 100) + "\n"
	for i := range 12 {
		bomb += fmt.Sprintf("@a%d = %s\n", i+1, strings.Repeat(fmt.Sprintf("{{a%d}}", i), 10))
	}
	for text, want := range map[string]string{
		"# Nothing.":                                  "holds no request",
		"\xff\xfeG\x00E\x00T\x00":                     "save it again as UTF-8",
		"GET :1/{{unset_name}}":                       "line 1: unset_name has no value",
		"GET :1\nA: {{$processEnv UNSET_NAME}}":       "line 2: UNSET_NAME is not set",
		"GET :1/{{$randomInt 1 9}}":                   "{{$randomInt}} is not supported",
		"GET :1/{{login.response.body.$.token}}":      "another request",
		"@a = {{a}}\nGET {{a}}":                       "refers to itself",
		bomb + "GET {{a12}}":                          "more than 4 MiB",
		"POST :1\n{\"a\": \"hunter2\"}":               "line 2: want a header",
		"GET :1\nGET http://localhost:1/hunter2":      "line 2: put a line of ###",
		"GET :1\n\nGET http://localhost:1/ HTTP/1.1":  "line 3: put a line of ###",
		"POST :1\n\n< none":                           "line 3: the file cannot be read",
		"GET :1 HTTP/3":                               "want HTTP/1.1 or HTTP/2",
		"# @expect 200\nGET :1":                       "want @expect-status or @expect-text",
		"# @expect-status hunter2\nGET :1":            "line 2: want HTTP statuses",
		"GRPC :1/a.B/C\n\n{\"a\": hunter2":            "neither valid JSON nor",
		"GET http://me:hunter2@[localhost/?a=hunter2": "line 1: want an address",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}
