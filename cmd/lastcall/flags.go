package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A flagSet parses flags as curl's users type them. Unlike the flag package's
// own parser, it never quotes a value in an error, since that may be a secret.
type flagSet struct {
	*flag.FlagSet
	given map[string]bool
}

// shortFlags are curl's.
var shortFlags = map[string]string{"H": "header", "X": "method", "d": "body", "k": "insecure"}

// otherNames are curl's long names for the same things.
var otherNames = map[string]string{"request": "method", "data": "body", "data-binary": "body", "cacert": "ca"}

var errVersion = errors.New("the version was asked for")

func newFlagSet(name string) *flagSet {
	return &flagSet{flag.NewFlagSet(name, flag.ContinueOnError), make(map[string]bool)}
}

// A list is the values of a flag that may be repeated.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }

func (l *list) Set(value string) error {
	*l = append(*l, strings.TrimSpace(value))
	return nil
}

// parse sets the flags up to the first argument that is none, or up to "--". It returns the rest, with any "--".
func (s *flagSet) parse(args []string) (rest []string, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && args[0] != "--" {
		args, err = s.parseOne(args[0], args[1:])
		if err != nil {
			return nil, err
		}
	}
	return args, nil
}

// lookUp returns the flag that an argument names, or nil, and the value that is joined to it.
func (s *flagSet) lookUp(arg string) (f *flag.Flag, value string, joined bool) {
	name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	for _, known := range []string{name, shortFlags[name], otherNames[name]} {
		if f := s.Lookup(known); f != nil {
			return f, value, joined
		}
	}
	return s.Lookup(shortFlags[arg[1:2]]), arg[2:], true // As in -XPOST.
}

func (s *flagSet) parseOne(arg string, args []string) (rest []string, err error) {
	if slices.Contains([]string{"-h", "-help", "--help"}, arg) {
		return nil, flag.ErrHelp
	}
	if arg == "--version" {
		return nil, errVersion
	}
	f, value, joined := s.lookUp(arg)
	if f == nil {
		return nil, fmt.Errorf("there is no flag %s", regexp.MustCompile(`^--[\w-]*|^-.`).FindString(arg))
	}
	if _, repeats := f.Value.(*list); s.given[f.Name] && !repeats {
		return nil, fmt.Errorf("--%s is given twice, but it takes one value for the whole %s", f.Name, s.Name())
	}
	s.given[f.Name] = true
	switch {
	case joined:
	case isSwitch(f):
		if len(args) > 0 && slices.Contains([]string{"true", "false", "yes", "no"}, strings.ToLower(args[0])) {
			return nil, fmt.Errorf("--%s takes no value: write --%[1]s alone, or leave it out", f.Name)
		}
		value = "true"
	case len(args) == 0 || args[0] == "--" || s.isLongFlag(args[0]):
		return nil, fmt.Errorf("--%s needs a value", f.Name)
	default:
		value, args = args[0], args[1:]
	}
	return args, set(f, value)
}

// isLongFlag reports whether an argument is one of these flags, written with two dashes.
func (s *flagSet) isLongFlag(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return strings.HasPrefix(name, "--") && s.Lookup(name[2:]) != nil
}

func isSwitch(f *flag.Flag) bool {
	_, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok
}

// set explains a bad value by the flag's type.
func set(f *flag.Flag, value string) error {
	getter, ok := f.Value.(flag.Getter)
	if !ok {
		return f.Value.Set(value)
	}
	want := "true or false"
	switch getter.Get().(type) {
	case string:
		return f.Value.Set(value)
	case int:
		want = "a whole number"
	case time.Duration:
		want = "a duration such as 40ms or 5s"
		value = strings.ToLower(strings.Join(strings.Fields(value), ""))
		if n, err := strconv.ParseFloat(value, 64); err == nil {
			want = fmt.Sprintf("a unit, as in %gms or %[1]gs", n)
		}
	}
	if f.Value.Set(strings.TrimSpace(value)) != nil {
		return fmt.Errorf("--%s: want %s", f.Name, want)
	}
	return nil
}

// explain prints the help or the version if that is what err asks for, and otherwise err. It returns the exit code.
func (s *flagSet) explain(err error, help string, code int, stdout, stderr io.Writer) int {
	if errors.Is(err, errVersion) {
		return printVersion(stdout)
	}
	if !errors.Is(err, flag.ErrHelp) {
		printTo(stderr, fmt.Sprintf("lastcall %s: %v\nSee: lastcall %[1]s --help\n", s.Name(), err))
		return code
	}
	printTo(stdout, help)
	s.VisitAll(func(f *flag.Flag) {
		value, meaning := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" {
			meaning += " (default " + f.DefValue + ")"
		}
		names := "    --" + f.Name
		for short, long := range shortFlags {
			if long == f.Name {
				names = "-" + short + ", --" + f.Name
			}
		}
		printTo(stdout, fmt.Sprintf("  %-33s %s\n", names+" "+value, meaning))
	})
	return 0
}
