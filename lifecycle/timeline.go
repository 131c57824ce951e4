package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const timelineWidth = 40

func (r *Report) timeline() string {
	order := []Phase{PhaseShutdown, PhasePreStop, PhaseWithdraw, PhaseDrain, PhaseForce, PhaseClose}
	steps := slices.DeleteFunc(slices.Clone(r.Steps), func(s Step) bool { return !slices.Contains(order, s.Phase) })
	slices.SortStableFunc(steps, func(x, y Step) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, x.Phase), slices.Index(order, y.Phase)),
			cmp.Compare(min(len(x.Part), 1), min(len(y.Part), 1)),
			x.Start.Compare(y.Start),
		)
	})
	root := r.root()
	column := func(t time.Time) int {
		share := float64(t.Sub(root.Start)) / float64(max(root.End.Sub(root.Start), 1))
		return min(max(int(share*timelineWidth), 0), timelineWidth)
	}

	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, s := range steps {
		indent := "  "
		if s.Phase == PhaseShutdown {
			indent = ""
		} else if s.Part != "" {
			indent = "    "
		}
		from := min(column(s.Start), timelineWidth-1)
		to := max(column(s.End), from+1)
		bar := strings.Repeat("·", from) + strings.Repeat("█", to-from) + strings.Repeat("·", timelineWidth-to)
		_, _ = fmt.Fprintf(w, "%s%s\t%s\t%v%s\n", indent, s.Name, bar, rounded(s.End.Sub(s.Start)), s.remarks())
	}
	_ = w.Flush() // A strings.Builder cannot fail.
	return b.String()
}

func (s Step) remarks() string {
	var text string
	if s.Drained > 0 {
		text += fmt.Sprintf(", %d drained", s.Drained)
	}
	if s.Lost > 0 {
		text += fmt.Sprintf(", %d lost", s.Lost)
	}
	if s.Cut > 0 {
		text += fmt.Sprintf(", %d cut", s.Cut)
	} else if s.Err != nil {
		text += ", failed"
	}
	return text
}
