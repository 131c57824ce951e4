package call

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	maxDumpSize = 512 << 20
	maxStack    = 8 << 10
	maxHelpers  = 3
	// A dump stops the world. So functions that hang at about the same time share one,
	// and only so many are taken in a period.
	dumpKeeps  = 100 * time.Millisecond
	maxDumps   = 16
	dumpPeriod = time.Minute
)

// A Mark lets [Stacks] find a function while it runs. It is known by its address.
type Mark struct{ _ byte }

// Run calls f under the mark, at no cost.
//
//go:noinline
func (m *Mark) Run(f func()) {
	f()
	runtime.KeepAlive(m) // A dump then shows the mark's address in this frame.
}

// Stacks finds where functions are stuck. The zero value is ready for use.
type Stacks struct {
	mu          sync.Mutex
	periodBegan time.Time
	dumps       int
	taken       time.Time
	byMark      map[string]string // The key is the mark's address.
}

// Of returns the stack of the function that is running under m, and those of the first few
// goroutines that it started. It returns nothing if there is no such function.
func (s *Stacks) Of(m *Mark) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.periodBegan) > dumpPeriod {
		s.periodBegan, s.dumps = time.Now(), 0
	}
	if time.Since(s.taken) > dumpKeeps {
		if s.dumps == maxDumps {
			return ""
		}
		s.byMark = indexDump(dumpGoroutines())
		s.dumps, s.taken = s.dumps+1, time.Now()
	}
	return s.byMark[fmt.Sprintf("%p", m)]
}

func dumpGoroutines() string {
	for size := 1<<20 + runtime.NumGoroutine()*(4<<10); ; size *= 4 {
		buf := make([]byte, min(size, maxDumpSize))
		if n := runtime.Stack(buf, true); n < len(buf) || n == maxDumpSize {
			return string(buf[:n])
		}
	}
}

func indexDump(dump string) map[string]string {
	goroutines := strings.Split(dump, "\n\n")
	byMark, marksOf := make(map[string]string), make(map[string][]string)
	for _, g := range goroutines {
		// Marks can nest on one goroutine.
		for _, frame := range strings.Split(g, "call.(*Mark).Run(")[1:] {
			mark, id := strings.Clone(between(frame, "", ",?")), between(g, "goroutine ", " ")
			byMark[mark], marksOf[id] = clip(g), append(marksOf[id], mark)
		}
	}
	helpers := make(map[string]int)
	for _, g := range goroutines {
		for _, mark := range marksOf[between(g, " in goroutine ", "\n")] {
			helpers[mark]++
			if helpers[mark] <= maxHelpers {
				byMark[mark] += "\n\n" + clip(g)
			}
		}
	}
	return byMark
}

// between returns what follows prefix in s, up to any one of the bytes in ends.
func between(s, prefix, ends string) string {
	_, rest, _ := strings.Cut(s, prefix)
	return rest[:max(strings.IndexAny(rest, ends), 0)]
}

// clip returns a copy, so that a report does not keep the whole dump alive.
func clip(stack string) string { return strings.Clone(stack[:min(len(stack), maxStack)]) }
