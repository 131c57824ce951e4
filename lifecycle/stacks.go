package lifecycle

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
	// A dump stops the world. So work that is abandoned at about the same time
	// shares one, and a run takes only so many.
	dumpKeeps = 100 * time.Millisecond
	maxDumps  = 16
)

// stacks finds where abandoned tasks are stuck.
type stacks struct {
	mu     sync.Mutex
	dumps  int
	taken  time.Time
	byTask map[string]string // keyed by the task's address
}

// of returns the stack of a task that is inside [Task.Run], and those of the first
// few goroutines that it started. It returns nothing for any other.
func (s *stacks) of(t *Task) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dumps == 0 || time.Since(s.taken) > dumpKeeps {
		if s.dumps == maxDumps {
			return ""
		}
		s.byTask = indexDump(dumpGoroutines())
		s.dumps, s.taken = s.dumps+1, time.Now()
	}
	return s.byTask[fmt.Sprintf("%p", t)]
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
	byTask, taskOf := make(map[string]string), make(map[string][]string)
	for _, g := range goroutines {
		// Tasks can nest on one goroutine.
		for _, frame := range strings.Split(g, "lifecycle.(*Task).Run(")[1:] {
			task, id := strings.Clone(between(frame, "", ",?")), between(g, "goroutine ", " ")
			byTask[task], taskOf[id] = clip(g), append(taskOf[id], task)
		}
	}
	helpers := make(map[string]int)
	for _, g := range goroutines {
		for _, task := range taskOf[between(g, " in goroutine ", "\n")] {
			if helpers[task]++; helpers[task] <= maxHelpers {
				byTask[task] += "\n\n" + clip(g)
			}
		}
	}
	return byTask
}

// between returns what follows prefix in s, up to any one of the bytes in ends.
func between(s, prefix, ends string) string {
	_, rest, _ := strings.Cut(s, prefix)
	return rest[:max(strings.IndexAny(rest, ends), 0)]
}

// clip copies, so that a report does not keep the whole dump alive.
func clip(stack string) string { return strings.Clone(stack[:min(len(stack), maxStack)]) }
