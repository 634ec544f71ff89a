package yamldoc

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/internal/spelling"
)

// unknown reports a key that s does not have, and returns the one that was probably meant.
func (r *Report) unknown(s *Shape, e Entry, field string) (meant string) {
	known := s.Keys()
	meant, near := spelling.Nearest(e.Key, known)
	home := s.HomeOf(e.Key, "")
	if r.Format.Grammar != nil {
		home = r.Format.Grammar().HomeOf(e.Key, "")
	}
	var advice string
	switch odd := OddityIn(e.Key); {
	case odd != "":
		advice = odd
	case strings.Contains(e.Key, ":"):
		advice = "; a colon needs a space after it"
	case near:
		advice = "; did you mean " + meant + "?"
	case s.Stray != nil && s.Stray(e.Key) != "":
		advice = "; " + s.Stray(e.Key)
	case home != "":
		advice = "; did you mean " + home + "? Check the indentation"
	default:
		advice = "; the nearest is " + meant + ", of " + strings.Join(known, ", ")
	}
	r.Fail(Join(field, e.Key), e.Line, "unknown key%s", advice)
	return meant
}

// Keys returns those of a mapping that are not deprecated.
func (s *Shape) Keys() (keys []string) {
	for _, m := range s.Members {
		if !m.Deprecated {
			keys = append(keys, m.Key)
		}
	}
	return keys
}

// HomeOf returns the dotted field below s where key belongs, if any.
func (s *Shape) HomeOf(key, field string) string {
	if slices.Contains(s.Keys(), key) {
		return Join(field, key)
	}
	for _, m := range s.Members {
		for _, below := range append([]*Shape{m.Shape}, m.Shape.Choices...) {
			if home := below.HomeOf(key, Join(field, m.Key)); home != "" {
				return home
			}
		}
	}
	return ""
}
