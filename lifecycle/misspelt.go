package lifecycle

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// misspelt returns a warning for each variable that looks like one of ours and is not.
// Values are left out, since they could be anything.
func (c *config) misspelt() (warnings []error) {
	if !c.fromEnv {
		return nil
	}
	limits := c.limits()
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		tidy := strings.ToUpper(strings.TrimSpace(name))
		if !strings.HasPrefix(tidy, "LASTCALL_") || len(tidy) > maxText {
			continue
		}
		nearest := slices.MinFunc(limits, func(x, y limit) int {
			return cmp.Compare(editDistance(tidy, x.variable), editDistance(tidy, y.variable))
		}).variable
		// Windows ignores the case of a name.
		if name != nearest && (tidy != nearest || os.Getenv(nearest) != os.Getenv(name)) {
			warnings = append(warnings, fmt.Errorf("the variable %q is not a setting, and is ignored: the nearest is %s", name, nearest))
		}
	}
	return warnings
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
