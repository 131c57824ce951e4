package redact

import (
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://api.test/v1?api_key=S": EOF`:         `Get "https://api.test/v1": EOF`,
		`Post "/v1?key=S": unsupported protocol scheme ""`: `Post "/v1": unsupported protocol scheme ""`,
		`dial postgres://u:S@db:5432/shop?ssl=1: refused`:  `dial postgres://db:5432/shop: refused`,
		"cannot parse `postgres://u:S@db/shop`: bad":       "cannot parse `postgres://db/shop`: bad",
		`(amqp://S@[::1]:5672), then redis://:S@cache.`:    `(amqp://[::1]:5672), then redis://cache.`,
		`mongodb://u:S@a:1,b:2/db?x=a@b&key=S`:             `mongodb://a:1,b:2/db`,
		`"http://h:80/p?q=a b\"c&key=S" failed`:            `"http://h:80/p" failed`,
		`parse "u:S@db:5432/shop": no scheme`:              `parse "db:5432/shop": no scheme`,
		`https://social.test/@bob and bob@mail.test? ://`:  `https://social.test/@bob and bob@mail.test? ://`,
		`redis://a/0,redis://u:S@b/0`:                      `redis://b/0`,
		`postgres://u:S@S#1@db/x`:                          `postgres://...`,
		`postgres://u:2024#S@db/x`:                         `postgres://...`,
		`dial postgres://u:S S@db/x?key=S: refused`:        `dial postgres://db/x: refused`,
		`http://h:80/p is down, tell bob@mail.test`:        `http://h:80/p is down, tell bob@mail.test`,
		`cannot parse "12:xx" as "15:04"`:                  `cannot parse "12:xx" as "15:04"`,
	} {
		if got := Text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestNoPieceOfAPasswordIsLeftInTheErrorOfABadURL(t *testing.T) {
	for _, odd := range []string{" ", "/", "?", "#", "@", "%", `"`, `\`, "\n", "[", ":", "/?", "^"} {
		address := "postgres://QQQ:ZZZ" + odd + "ZZZ@db:5432/shop?password=ZZZ"
		_, err := url.Parse(address)
		if err == nil {
			err = &url.Error{Op: "Get", URL: address, Err: io.EOF}
		}
		if hidden := Error(err); strings.ContainsAny(hidden.Error(), "QZ") || !errors.Is(hidden, err) {
			t.Errorf("%v\nbecame %v", err, hidden)
		}
	}
}

func TestAnErrorWithNothingToHideIsUnchanged(t *testing.T) {
	if Error(io.EOF) != io.EOF || Error(nil) != nil { //nolint:errorlint // Identity is the point.
		t.Error("it was wrapped")
	}
}
