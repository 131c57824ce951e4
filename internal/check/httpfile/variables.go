package httpfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxExpansion bounds what variables may add to one file, and maxNesting how deep they may refer to each other.
const (
	maxExpansion = 4 << 20
	maxNesting   = 16
)

var (
	reference = regexp.MustCompile(`\{\{\s*([\w$][^{}"\n]*?)\s*\}\}`)
	fromEnv   = regexp.MustCompile(`^\$(?:processEnv +|env\.)(\w+)$`)
	// Unique matches the variables that stand for a new UUID in each request.
	Unique = regexp.MustCompile(`\{\{\s*\$(?:uuid|guid|random\.uuid)\s*\}\}`)
)

func (p *Parser) expand(l line) (string, error) {
	text, err := p.expandNested(l.text, 0)
	if err != nil {
		return "", l.errorf("%w", err)
	}
	return text, nil
}

func (p *Parser) expandNested(text string, depth int) (_ string, err error) {
	text = reference.ReplaceAllStringFunc(text, func(written string) (value string) {
		if err != nil || Unique.MatchString(written) {
			return written
		}
		value, err = p.valueOf(reference.FindStringSubmatch(written)[1], depth)
		p.expanded += len(written) + len(value)
		if err == nil && p.expanded > maxExpansion {
			err = fmt.Errorf("the variables come to more than %d MiB", maxExpansion>>20)
		}
		return value
	})
	return text, err
}

// valueOf looks for a plain name in the file first, and then in the environment.
func (p *Parser) valueOf(name string, depth int) (string, error) {
	if value, defined := p.variables[name]; defined {
		if depth == maxNesting {
			return "", fmt.Errorf("the variable %s refers to itself", name)
		}
		return p.expandNested(value, depth+1)
	}
	if strings.Contains(name, ".response.") {
		return "", errors.New("a request cannot use the answer to another request: pass the value in the environment")
	}
	missing := fmt.Errorf("%s has no value: set it in the environment, or with @%[1]s = VALUE", bareName(name))
	if m := fromEnv.FindStringSubmatch(name); m != nil {
		name = m[1]
		missing = errors.New(name + " is not set in the environment")
	} else if strings.HasPrefix(name, "$") {
		return "", fmt.Errorf("{{%s}} is not supported: there are {{$uuid}} and {{$processEnv NAME}}", bareName(name))
	}
	value, set := p.LookupEnv(name)
	if !set {
		return "", missing
	}
	value = strings.TrimSpace(value) // A token from a file often ends with a newline.
	p.FromEnv = append(p.FromEnv, value)
	return value, nil
}

// bareName returns a variable's name without its arguments.
func bareName(text string) string {
	name, _, _ := strings.Cut(strings.ReplaceAll(text, "(", " "), " ")
	return name
}
