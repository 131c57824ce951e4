package main

import (
	"encoding/xml"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/check"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
	Notes    string      `xml:"system-out,omitempty"`
	Output   string      `xml:"system-err,omitempty"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// junit returns the report with one test case for the check's own run, and one for each cause. A waived
// finding is skipped. A check that ended early has cases only for its findings, since it ruled nothing out.
func junit(r *check.Report) []byte {
	suite := junitSuite{Name: "lastcall check", Notes: strings.Join(r.Notes, "\n"), Output: r.Output}
	completed := junitCase{Class: "lastcall", Name: "completed"}
	if r.Problem != "" {
		completed.Error = &junitMessage{Message: r.Problem}
		suite.Errors++
	}
	suite.Cases = append(suite.Cases, completed)
	for _, known := range check.Catalogue() {
		c := junitCase{Class: "lastcall", Name: string(known.Cause)}
		i := slices.IndexFunc(r.Findings, func(f check.Finding) bool { return f.Cause == known.Cause })
		if i < 0 && r.Problem != "" {
			continue
		}
		if i >= 0 {
			f := r.Findings[i]
			message := &junitMessage{f.Summary + ": " + extent(f, len(r.Stops)), evidence(f, "")}
			if f.Waived {
				message.Message = "Waived: " + message.Message
				c.Skipped = message
				suite.Skipped++
			} else {
				c.Failure = message
				suite.Failures++
			}
		}
		suite.Cases = append(suite.Cases, c)
	}
	suite.Tests = len(suite.Cases)
	text, _ := xml.MarshalIndent(suite, "  ", "  ") // Strings and numbers always encode.
	return []byte(xml.Header + "<testsuites>\n" + string(text) + "\n</testsuites>\n")
}
