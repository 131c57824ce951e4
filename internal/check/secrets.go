package check

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file finds the values in a request that a program might log one by one.

func headerValues(header http.Header) (values []string) {
	for _, lines := range header {
		for _, line := range lines {
			values = append(values, line)
			for _, word := range splitAny(line, ` ,;"`) { // As in "Bearer token" and "a=1; b=2".
				_, value, _ := strings.Cut(word, "=")
				values = append(values, word, strings.Trim(value, "="))
			}
			if scheme, encoded, _ := strings.Cut(line, " "); strings.EqualFold(scheme, "Basic") {
				login, _ := base64.StdEncoding.DecodeString(encoded)
				user, password, _ := strings.Cut(string(login), ":")
				values = append(values, user, password)
			}
		}
	}
	return values
}

func formValues(form string) (values []string) {
	for _, pair := range splitAny(form, "&") {
		_, value, found := strings.Cut(pair, "=")
		if !found {
			value = pair
		}
		values = append(values, value)
	}
	return values
}

// bodyValues takes a body of unknown form both as a form and as words, which covers XML, multipart and protobuf.
func bodyValues(body []byte) []string {
	if isJSON(body) {
		return jsonValues(body)
	}
	text := strings.TrimSpace(string(body))
	if strings.Contains(text, "=") && !strings.ContainsAny(text, "\n<") && utf8.ValidString(text) {
		return formValues(text)
	}
	isDelimiter := func(r rune) bool {
		return !unicode.IsPrint(r) || r == utf8.RuneError || strings.ContainsRune(` "'<>=&,;:{}[]`, r)
	}
	return append(strings.FieldsFunc(text, isDelimiter), text)
}

// jsonValues returns the strings and numbers, and leaves out the names of fields.
func jsonValues(body []byte) (values []string) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return values
		}
		isName := bytes.HasPrefix(bytes.TrimLeft(body[decoder.InputOffset():], " \t\r\n"), []byte(":"))
		switch token := token.(type) {
		case json.Number:
			values = append(values, token.String())
		case string:
			if !isName {
				values = append(values, token)
			}
		}
	}
}

func splitAny(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}
