package filesync

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxHops is how many links a system follows in one path.
const maxHops = 40

var (
	errLeadsOut   = errors.New("the link leads out of the folder")
	errClimbs     = errors.New(`the link has ".." after a name, so other links could lead it out of the folder`)
	errIntoGit    = errors.New("the link leads into .git")
	errLongTarget = fmt.Errorf("the link's target is longer than %d bytes", maxTarget)
)

// checkTarget admits a link that first climbs, no higher than the root, and then only descends. No chain of such links
// leads out, in whatever order they are made.
func checkTarget(path, target string) error {
	if len(target) > maxTarget {
		return errLongTarget
	}
	if strings.HasPrefix(target, "/") || strings.Contains(target, `\`) {
		return errLeadsOut
	}
	height, descended := strings.Count(path, "/"), false
	for name := range strings.SplitSeq(target, "/") {
		switch {
		case name == "" || name == ".":
		case neverSynced(name):
			return errIntoGit
		case name != "..":
			descended = true
		case descended:
			return errClimbs
		case height == 0:
			return errLeadsOut
		default:
			height--
		}
	}
	return nil
}

// linksThatEscape returns those new links of a batch that would lead out, or make a synced link lead out, by way of
// a link that is the person's own and is not synced.
func (f *folder) linksThatEscape(batch []step) map[string]bool {
	planned := map[string]step{}
	var links []string
	for _, s := range batch {
		if isLink(s.to) {
			planned[f.rules.spell(s.path)], links = s, append(links, s.path)
		}
	}
	if len(links) == 0 {
		return nil
	}
	walk("", f.tree.root, func(path string, e *entry) {
		if isLink(e) {
			links = append(links, path)
		}
	})
	escaping := map[string]bool{}
	for _, path := range links {
		if used, out := f.follow(path, planned); out {
			for _, path := range used {
				escaping[path] = true
			}
		}
	}
	return escaping
}

// follow resolves a path as the system would once the planned links exist, and names those of them that it used.
func (f *folder) follow(path string, planned map[string]step) (used []string, out bool) {
	at, rest := "", strings.Split(path, "/")
	for hops := 0; len(rest) > 0 && hops <= maxHops; {
		name := rest[0]
		switch rest = rest[1:]; {
		case name == "" || name == ".":
			continue
		case name == ".." && at == "", f.rules.protects(join(at, name)):
			return used, true
		case name == "..":
			at, _ = split(at)
			continue
		}
		next := join(at, name)
		target, _ := os.Readlink(filepath.Join(f.path, next))
		if s, found := planned[f.rules.spell(next)]; found && (target == "" || isLink(f.tree.at(s.path))) {
			target, used = s.to.Target, append(used, s.path)
		}
		switch {
		case target == "":
			at = next
		case filepath.IsAbs(target):
			return used, true
		default:
			hops, rest = hops+1, slices.Concat(strings.Split(target, "/"), rest)
		}
	}
	return used, false
}
