package manifest

import (
	"slices"
	"strings"
)

// unknown reports a key that s does not have, and returns the one that was probably meant.
func (r *report) unknown(s *shape, e entry, field string) (meant string) {
	known := s.keys()
	meant, near := nearest(e.key, known)
	home := grammar().homeOf(e.key, "")
	var advice string
	switch odd := oddityIn(e.key); {
	case odd != "":
		advice = odd
	case strings.Contains(e.key, ":"):
		advice = "; a colon needs a space after it"
	case near:
		advice = "; did you mean " + meant + "?"
	case home != "":
		advice = "; did you mean " + home + "? Check the indentation"
	case slices.Contains(known, "passthrough") && e.key == strings.ToUpper(e.key):
		advice = "; a manifest holds no variables' values, so list the name under passthrough, or use -e"
	default:
		advice = "; the nearest is " + meant + ", of " + strings.Join(known, ", ")
	}
	r.fail(join(field, e.key), e.line, "unknown key%s", advice)
	return meant
}

func (s *shape) keys() (keys []string) {
	for _, m := range s.members {
		if !m.deprecated {
			keys = append(keys, m.key)
		}
	}
	return keys
}

// homeOf returns the dotted field below s where key belongs, if any.
func (s *shape) homeOf(key, field string) string {
	if slices.Contains(s.keys(), key) {
		return join(field, key)
	}
	for _, m := range s.members {
		for _, below := range append([]*shape{m.shape}, m.shape.choices...) {
			if home := below.homeOf(key, join(field, m.key)); home != "" {
				return home
			}
		}
	}
	return ""
}

// nearest also reports whether word is near enough to be a slip.
func nearest(word string, known []string) (best string, near bool) {
	word = fold(word[:min(len(word), maxKeyBytes)])
	least := -1
	for _, candidate := range known {
		folded := fold(candidate)
		cost := distance(word, folded)
		if len(word) >= 3 && (strings.HasPrefix(folded, word) || strings.HasPrefix(word, folded)) {
			cost = min(cost, 1)
		}
		if least < 0 || cost < least {
			best, least = candidate, cost
		}
	}
	return best, least <= max(1, len(word)/3)
}

// fold drops what tells readOnly, read-only and read_only apart.
func fold(word string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || c == ' ' {
			return -1
		}
		return c
	}, strings.ToLower(word))
}

// distance counts insertions, deletions, changes, and swaps of neighbours.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
