package check

import (
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/check/client"
)

func TestSecretsAreHiddenInEveryForm(t *testing.T) {
	for name, test := range map[string]struct {
		spec         Spec
		logged, want string
	}{
		"a query value":     {Spec{URL: ":1/?a=first&b=second"}, "b was second", "b was [hidden]"},
		"a decoded one":     {Spec{URL: ":1/?k=a%2Fb+c%C3%A9"}, "got a/b cé.", "got [hidden]."},
		"a short one":       {Spec{URL: ":1/?pin=12"}, "12:30 10.0.0.12 pin=12 pin%3D12 x12", "12:30 10.0.0.12 pin=[hidden] pin%3D[hidden] x12"},
		"a password":        {Spec{URL: "me:s3cret!@localhost"}, "s3cret%21 bWU6czNjcmV0IQ==", "[hidden] [hidden]"},
		"a token":           {Spec{Header: []string{"Authorization: Bearer abcdefghijklmnopqrstuvwxyz"}}, "token=ABCDEFGHIJKLMNOPQR...", "token=[hidden]..."},
		"a cookie":          {Spec{Header: []string{"Cookie: theme=dark; id=x1y2z3"}}, "id is x1y2z3", "id is [hidden]"},
		"JSON in JSON":      {Spec{Body: []byte(`{"a":[{"b":"<x\"y>"}]}`)}, `"\\u003cx\\\"y\\u003e"`, `"[hidden]"`},
		"a number":          {Spec{Body: []byte(`{"card": 4111111111111111}`)}, "card 4111111111111111", "card [hidden]"},
		"bytes":             {Spec{Body: []byte(`name=Zoë😀`)}, `b'Zo\xc3\xab\xf0\x9f\x98\x80' Zo\u00eb\ud83d\ude00 Zo&#235;&#x1f600; Zo\303\253😀`, "b'[hidden]' [hidden] [hidden] [hidden]"},
		"XML":               {Spec{Body: []byte(`<p>open sesame</p>`)}, "got sesame", "got [hidden]"},
		"split by a colour": {Spec{Body: []byte(`k=sesame`)}, "ses\x1b[1mame\r", "[hidden]"},
		"a unique value":    {Spec{Body: []byte(`k=sesame-{{$uuid}}`)}, "sesame-0b0e7f6c-0000-4000-8000-000000000001", "[hidden]0b0e7f6c-0000-4000-8000-000000000001"},
	} {
		test.spec.Protocol = client.HTTP1
		if test.spec.URL == "" {
			test.spec.URL = ":1"
		}
		target, err := NewTarget(test.spec)
		if err != nil {
			t.Fatal(name, err)
		}
		if got := redactor(target.secrets).hide(test.logged); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTailDropsALineThatItHasCut(t *testing.T) {
	var output tail
	_, _ = output.Write([]byte("sesame" + strings.Repeat(".", tailBytes-8) + "\nend\n"))
	if got := output.String(); got != "end" {
		t.Errorf("got %.20q", got)
	}
}

func TestFinderSeesATextAcrossWrites(t *testing.T) {
	f := &finder{text: []byte("needle")}
	for _, part := range []string{"hay ne", "e", "dl", "e hay"} {
		if f.wasFound() {
			t.Fatalf("it was found before %q", part)
		}
		_, _ = f.Write([]byte(part))
	}
	if !f.wasFound() {
		t.Error("it was not found")
	}
}
