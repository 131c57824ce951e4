package settings

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/lastcall/lastcall/internal/platform"
)

const (
	platformVariable = "LASTCALL_PLATFORM"
	// longestName bounds the names that are compared with the real ones.
	longestName = 256
)

// choosePlatform returns the platform that the environment names, or else the guess.
func choosePlatform(guess platform.Platform) (platform.Platform, error) {
	switch s := (setting{variable: platformVariable}); {
	case s.text() == "" || strings.EqualFold(s.text(), "auto"):
		return guess, nil
	case s.saysOff():
		return platform.Platform{}, nil
	default:
		named, err := platform.Named(s.text())
		if err != nil {
			return guess, fmt.Errorf("%s=%.40q: %w, or off", s.variable, s.text(), err)
		}
		return named, nil
	}
}

// text returns the variable's value, or nothing if it is unset or blank.
func (s setting) text() string { return strings.TrimSpace(os.Getenv(s.variable)) }

// saysOff reports whether the variable has one of the words that the manual uses for "not set".
func (s setting) saysOff() bool {
	return strings.EqualFold(s.text(), "off") || strings.EqualFold(s.text(), "none")
}

// read takes the setting from its variable, which must not be blank.
func (s setting) read() error {
	source := fmt.Sprintf("%s=%.40q", s.variable, os.Getenv(s.variable))
	if s.saysOff() {
		if !s.canBeOff {
			return fmt.Errorf("%s: this limit cannot be turned off: want a duration with a unit, such as 15s or 500ms", source)
		}
		*s.value = s.off
		return nil
	}
	d, err := time.ParseDuration(tidyDuration(s.text()))
	if err != nil {
		return fmt.Errorf("%s: want a duration with a unit, such as 15s or 500ms", source)
	}
	*s.value = d
	return s.check(source)
}

// agrees reports whether the variable says what the setting already is.
func (s setting) agrees() bool {
	present := *s.value
	s.value = new(time.Duration)
	return s.read() == nil && *s.value == present
}

// unknownVariables returns a warning for each variable that only looks like a setting.
// Their values are left out, since those could be anything.
func unknownVariables() (warnings []error) {
	settings := append(new(Limits).table(), setting{variable: platformVariable})
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		tidy := strings.ToUpper(strings.TrimSpace(name))
		if !strings.HasPrefix(tidy, "LASTCALL_") || len(tidy) > longestName {
			continue
		}
		nearest := slices.MinFunc(settings, func(x, y setting) int {
			return cmp.Compare(editDistance(tidy, x.variable), editDistance(tidy, y.variable))
		}).variable
		// Windows ignores the case of a name, so there a name in small letters does have effect.
		if name != nearest && (tidy != nearest || os.Getenv(nearest) != os.Getenv(name)) {
			warnings = append(warnings, fmt.Errorf("the variable %q is not a setting, and is ignored: the nearest is %s", name, nearest))
		}
	}
	return warnings
}

// tidyDuration turns " 1M 30 s" into "1m30s". It keeps a space between two
// numbers, since "1 5s" could mean anything.
func tidyDuration(text string) string {
	var b strings.Builder
	afterNumber := false
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		if afterNumber && !unicode.IsLetter(rune(word[0])) {
			b.WriteByte(' ')
		}
		b.WriteString(word)
		afterNumber = !unicode.IsLetter(rune(word[len(word)-1]))
	}
	return b.String()
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
