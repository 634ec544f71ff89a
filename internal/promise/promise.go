// Package promise holds berth to what its releases have offered. A test describes one surface as facts, a line each, and
// compares them with that surface's record in fixtures/promises.
package promise

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
)

// needs joins the two halves of a demand.
const needs = " needs "

const remedy = `Programs that were written against a release rely on these. Put back what was there, and offer the new behaviour
under a new name, or as something optional. Only a line that no release has had may be edited in the record by hand.
See docs/compatibility.md.`

// Facts is what a surface offers, and what it demands of its users. Offers may only be added, and demands only dropped.
type Facts map[string]bool

// Offer notes something that a program may rely on.
func (f Facts) Offer(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// Demand notes something that every user of an offer has to supply.
func (f Facts) Demand(offer, what string) { f[offer], f[offer+needs+what] = true, true }

// Breaks lists the ways in which a program that relies on the record would now fail.
func (f Facts) Breaks(record Facts) (breaks []string) {
	for fact := range record {
		if !f[fact] && !strings.Contains(fact, needs) {
			breaks = append(breaks, "no longer true: "+fact)
		}
	}
	for fact := range f {
		if offer, _, isDemand := strings.Cut(fact, needs); isDemand && record[offer] && !record[fact] {
			breaks = append(breaks, "a new demand: "+fact)
		}
	}
	slices.Sort(breaks)
	return breaks
}

// Recording reports whether the tests run for `make record`.
func Recording() bool { return os.Getenv("RECORD") == "1" }

// Keep fails the test if the facts break the record of that name. While Recording, facts that break nothing become the record.
func Keep(t testing.TB, name string, facts Facts) {
	t.Helper()
	if err := keep(testenv.InRepository(t, "fixtures/promises/"+name+".txt"), facts, Recording()); err != nil {
		t.Error(err)
	}
}

func keep(path string, facts Facts, recording bool) error {
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	record := Facts{}
	for line := range strings.Lines(strings.TrimPrefix(string(stored), "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" {
			record[line] = true
		}
	}
	switch breaks := facts.Breaks(record); {
	case len(breaks) > 0:
		return fmt.Errorf("this change breaks what %s promises:\n  %s\n%s", path, strings.Join(breaks, "\n  "), remedy)
	case recording:
		return os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(facts)), "\n")+"\n"), 0o644)
	case len(record) == 0:
		return fmt.Errorf("%s is missing or empty: get it back from git", path)
	}
	return nil
}
