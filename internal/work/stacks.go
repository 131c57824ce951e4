package work

import (
	"fmt"
	"runtime"
	"strings"
)

const (
	maxDump    = 64 << 20
	maxStack   = 8 << 10
	maxHelpers = 3
)

// Stacks returns, for each of items that is inside [Item.Run], the stack of
// its goroutine and of the first few goroutines that it started. It stops the
// world, so it is for work that is being abandoned.
func Stacks(items ...*Item) map[*Item]string {
	if len(items) == 0 {
		return nil
	}
	byAddress := make(map[string]*Item, len(items))
	for _, it := range items {
		byAddress[fmt.Sprintf("%p", it)] = it
	}
	buf := make([]byte, min(maxDump, 1<<20+runtime.NumGoroutine()*(4<<10)))
	goroutines := strings.Split(string(buf[:runtime.Stack(buf, true)]), "\n\n")

	stacks := make(map[*Item]string, len(items))
	byGoroutine := make(map[string]*Item, len(items))
	for _, g := range goroutines {
		if it := byAddress[between(g, "work.(*Item).Run(", ",?")]; it != nil {
			stacks[it] = clip(g)
			byGoroutine[between(g, "goroutine ", " ")] = it
		}
	}
	helpers := make(map[*Item]int, len(items))
	for _, g := range goroutines {
		if it := byGoroutine[between(g, " in goroutine ", "\n")]; it != nil && helpers[it] < maxHelpers {
			helpers[it]++
			stacks[it] += "\n\n" + clip(g)
		}
	}
	return stacks
}

// between returns what follows prefix in s, up to any one of the bytes in ends.
func between(s, prefix, ends string) string {
	_, rest, _ := strings.Cut(s, prefix)
	return rest[:max(strings.IndexAny(rest, ends), 0)]
}

// clip copies, so that a report does not keep the whole dump alive.
func clip(stack string) string { return strings.Clone(stack[:min(len(stack), maxStack)]) }
