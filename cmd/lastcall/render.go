package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/check"
)

const lineWidth = 100

// render returns the report for a person: the targets, one stop's timeline, the findings and the verdict.
func render(r *check.Report, signal string, s style) string {
	var sections []string
	if len(r.Stops) > 0 {
		sections = append(sections, table(r.Targets, s), timeline(r.Stops, signal, s))
	}
	for _, f := range r.Findings {
		sections = append(sections, finding(f, len(r.Stops), s))
	}
	for _, note := range r.Notes {
		sections = append(sections, wrap("Note: "+note, ""))
	}
	if r.Output != "" {
		sections = append(sections, s.bold("The end of the program's output")+"\n  "+strings.ReplaceAll(r.Output, "\n", "\n  ")+"\n")
	}
	return strings.Join(append(sections, verdict(r, s)), "\n")
}

func finding(f check.Finding, stops int, s style) string {
	heading := s.bad(f.Summary)
	if f.Waived {
		heading = s.bold("Waived: " + f.Summary)
	}
	return fmt.Sprintf("%s (%s): %s\n", heading, f.Cause, extent(f, stops)) + evidence(f, "  ")
}

func extent(f check.Finding, stops int) string {
	text := fmt.Sprintf("%d of %s", f.Stops, plural(stops, "stop"))
	if f.Requests > 0 {
		return plural(f.Requests, "request") + ", in " + text
	}
	return text
}

// evidence returns a finding's targets, its sample and its cure.
func evidence(f check.Finding, indent string) (text string) {
	for _, target := range f.Targets {
		text += indent + "Target: " + target + "\n"
	}
	return text + indent + "Sample: " + f.Sample + "\n" + wrap(f.Cure, indent)
}

func table(targets []check.TargetReport, s style) string {
	const heading = "After the signal"
	width := len(heading)
	for _, t := range targets {
		width = max(width, len(t.Request())+len("  HTTP/1.1  "))
	}
	text := s.bold(fmt.Sprintf("%-*s  answered  refused   lost", width, heading)) + "\n"
	for _, t := range targets {
		lost := fmt.Sprintf("%6d", t.Lost)
		if t.Lost > 0 {
			lost = s.bad(lost)
		}
		text += fmt.Sprintf("%-*s  %8d %8d %s\n", width, fmt.Sprintf("  %-8s  %s", t.Protocol, t.Request()), t.Answered, t.Refused, lost)
		if n := t.Streams; n != nil {
			text += fmt.Sprintf("            streams: %d ended cleanly, %d cut, %d held the exit\n", n.Ended, n.Cut, n.Held)
		}
	}
	return text
}

// timeline shows the first stop that had a fault, or else the first.
func timeline(stops []check.Stop, signal string, s style) string {
	n := max(slices.IndexFunc(stops, func(stop check.Stop) bool { return len(stop.Causes) > 0 }), 0)
	type event struct {
		at   *float64
		what string
	}
	stop := stops[n]
	events := slices.DeleteFunc([]event{
		{new(0.0), signal + ", with " + clients(stop.Clients)}, {stop.NotReady, "not ready"}, {stop.PortClosed, "port closed"},
		{stop.LastResponse, "last response"}, {&stop.Exit, strings.Replace(stop.ExitStatus, "signal:", "exit by signal:", 1)},
	}, func(e event) bool { return e.at == nil })
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(*a.at, *b.at) })
	text := s.bold(fmt.Sprintf("Stop %d of %d", n+1, len(stops))) + "\n"
	for _, e := range events {
		text += fmt.Sprintf("%7.0f ms  %s\n", *e.at, e.what)
	}
	if stop.Verified > 0 {
		text += fmt.Sprintf("%10s  --verify was given %s\n", "then", plural(stop.Verified, "acknowledged request"))
	}
	return text
}

func clients(c check.Census) string {
	text := "clients: " + c.String()
	if c.Handlers > 0 {
		text += "; " + plural(c.Handlers, "handler") + " running"
	}
	return text
}

func verdict(r *check.Report, s style) string {
	lost := 0
	for _, t := range r.Targets {
		lost += t.Lost
	}
	waived := 0
	for _, f := range r.Findings {
		if f.Waived {
			waived++
		}
	}
	stops := plural(len(r.Stops), "stop")
	switch r.Verdict {
	case check.Passed:
		if waived > 0 {
			return fmt.Sprintf("%s: %s waived, and %s lost in %s\n", s.good("PASS"), plural(waived, "fault"), plural(lost, "request"), stops)
		}
		return s.good("PASS") + ": no fault in " + stops + "\n"
	case check.NotStarted:
		return s.bad("NOT STARTED") + ": " + r.Problem + "\n"
	case check.Inconclusive:
		return s.bad("INCONCLUSIVE") + ": " + r.Problem + "\n"
	}
	text := fmt.Sprintf("%s: %s, and %s lost in %s\n", s.bad("FAIL"), plural(len(r.Findings)-waived, "fault"), plural(lost, "request"), stops)
	if r.Problem != "" {
		text += "The check ended early: " + r.Problem + "\n"
	}
	return text
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func wrap(text, indent string) string {
	wrapped, line := "", indent
	for word := range strings.FieldsSeq(text) {
		if line != indent && len(line)+len(word) > lineWidth {
			wrapped, line = wrapped+strings.TrimRight(line, " ")+"\n", indent
		}
		line += word + " "
	}
	return wrapped + strings.TrimRight(line, " ") + "\n"
}
