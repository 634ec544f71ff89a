package filesync

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mutagen-io/mutagen/pkg/synchronization/core"
)

type side int

const (
	onDevice side = iota
	inBox
)

const sides = 2

func (s side) other() side { return 1 - s }

func (s side) folder() string { return [sides]string{"the device's folder", "the box's folder"}[s] }

// comparison is one folder in the ancestor and on both sides. It is kept from cycle to cycle, so that only the folders
// that have changed are compared again.
type comparison struct {
	whole [3]*entry
	// unsettled is the three folders without all on which they agree. It is nil if that leaves nothing.
	unsettled    *[3]*entry
	files, bytes int64 // on which they agree
	below        map[string]*comparison
}

func compare(last *comparison, whole [3]*entry, local *folder) *comparison {
	if last == nil {
		last = &comparison{}
	} else if last.whole == whole {
		return last
	}
	c := &comparison{whole: whole}
	look := func(name string) {
		three := [3]*entry{whole[0].Contents[name], whole[1].Contents[name], whole[2].Contents[name]}
		switch {
		case isFolder(three[0]) && isFolder(three[1]) && isFolder(three[2]):
			below := compare(last.below[name], three, local)
			if c.below == nil {
				c.below = map[string]*comparison{}
			}
			c.below[name], c.files, c.bytes = below, c.files+below.files, c.bytes+below.bytes
			if below.unsettled != nil {
				c.keep(name, *below.unsettled)
			}
		case !local.same(three[0], three[1]) || !three[0].Equal(three[2], false):
			c.keep(name, three)
		case isFile(three[0]):
			c.files, c.bytes = c.files+1, c.bytes+sizeOf(three[0])
		}
	}
	for i, folder := range whole {
		for name := range folder.Contents {
			if (i < 1 || whole[0].Contents[name] == nil) && (i < 2 || whole[1].Contents[name] == nil) {
				look(name)
			}
		}
	}
	return c
}

func (c *comparison) keep(name string, three [3]*entry) {
	if c.unsettled == nil {
		c.unsettled = &[3]*entry{}
		for i := range three {
			c.unsettled[i] = &entry{Kind: kindFolder, Contents: map[string]*entry{}}
		}
	}
	for i, e := range three {
		if e != nil {
			c.unsettled[i].Contents[name] = e
		}
	}
}

// plan is what would bring the sides into step.
type plan struct {
	// agreed is what the ancestor has to learn although no file need travel.
	agreed    []edit
	steps     [sides][]step // by the side that they change
	conflicts []string
	problems  [sides][]*core.Problem
}

func (c *comparison) plan(keepsModes bool) (p plan) {
	if c.unsettled == nil {
		return p
	}
	base, local, remote := c.unsettled[0], c.unsettled[1], c.unsettled[2]
	if !keepsModes {
		local = core.PropagateExecutability(base, remote, local)
	}
	agreed, toDevice, toBox, conflicts := core.Reconcile(base, local, remote, core.SynchronizationMode_SynchronizationModeTwoWaySafe)
	for _, change := range agreed {
		p.agreed = append(p.agreed, edit{change.Path, change.New})
	}
	for at, changes := range [sides][]*core.Change{toDevice, toBox} {
		order(changes)
		for _, change := range changes {
			// A change may override deletions on its side, which the ancestor must know of before it is half done.
			edits(change.Path, lookup(base, change.Path), change.Old, func(path string, to *entry) { p.agreed = append(p.agreed, edit{path, to}) })
			p.steps[at] = stepsFor(p.steps[at], change.Path, change.Old, change.New)
		}
	}
	for _, conflict := range conflicts {
		p.conflicts = append(p.conflicts, conflict.Root)
	}
	p.problems = [sides][]*core.Problem{local.Problems(), remote.Problems()}
	return p
}

// order puts deletions last, so that a file which was moved is not gone before it has arrived. But a name whose
// spelling alone has changed must be freed first.
func order(changes []*core.Change) {
	made := map[string]bool{}
	for _, change := range changes {
		if change.New != nil {
			made[fold(change.Path)] = true
		}
	}
	turn := make(map[*core.Change]int, len(changes))
	for _, change := range changes {
		if change.New == nil && made[fold(change.Path)] {
			turn[change] = -1
		} else if change.New == nil {
			turn[change] = 1
		}
	}
	slices.SortFunc(changes, func(a, b *core.Change) int { return cmp.Or(turn[a]-turn[b], strings.Compare(a.Path, b.Path)) })
}

func count(steps []step, counts func(step) bool) (n int) {
	for _, s := range steps {
		if counts(s) {
			n++
		}
	}
	return n
}

// rulesFirst returns the steps that bring a .gitignore to the device, with the folders that these need. They go ahead,
// or what they ignore would be copied with them.
func rulesFirst(steps []step) []step {
	needed := map[string]bool{}
	for _, s := range steps {
		if _, name := split(s.path); name == ignoreFile && isFile(s.to) {
			for path := s.path; path != ""; path, _ = split(path) {
				needed[path] = true
			}
		}
	}
	if len(needed) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return !needed[s.path] || isFolder(s.from) })
}
