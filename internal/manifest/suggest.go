package manifest

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/internal/spelling"
)

// unknown reports a key that s does not have, and returns the one that was probably meant.
func (r *report) unknown(s *shape, e entry, field string) (meant string) {
	known := s.keys()
	meant, near := spelling.Nearest(e.key, known)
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
