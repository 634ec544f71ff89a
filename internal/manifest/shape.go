package manifest

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// shape says what a value may be. It is both checked against and written out as JSON Schema.
type shape struct {
	kind  kind
	wants string // completes "must be …"

	pattern     *regexp.Regexp // of text
	least, most float64        // of a number
	whole       bool
	item        *shape   // of a list
	members     []member // of a mapping
	open        bool     // other keys are kept
	// forms are sets of keys, of which a mapping has exactly one.
	forms [][]string
	// choices stand in the place of all the above. The value's kind picks one.
	choices []*shape

	// then sees the checked value, for the rules that no schema can state, and returns its normal form.
	then func(r *report, n *node, field string) *node
}

type member struct {
	key, doc   string
	shape      *shape
	required   bool
	deprecated bool
	fallback   *node
}

// check returns the normal form of n, or nil if nothing of it is usable. It leaves n as it is, since aliases share nodes.
func (r *report) check(s *shape, n *node, field string) (checked *node) {
	if n.kind == kindBroken {
		return nil
	}
	as := s
	for _, choice := range s.choices {
		if choice.kind == n.kind {
			as = choice
		}
	}
	switch {
	case n.kind != as.kind || !as.allows(n):
		r.fail(field, n.line, "must be %s%s", s.wants, mismatch(as, n))
		return nil
	case n.kind == kindText && curlyQuoted(n):
		r.fail(field, n.line, "the quotes would be part of the value%s", oddityIn(n.text))
		return nil
	case n.kind == kindList:
		checked = &node{kind: kindList, line: n.line}
		for i, item := range n.items {
			if item := r.check(as.item, item, join(field, strconv.Itoa(i))); item != nil {
				checked.items = append(checked.items, item)
			}
		}
	case n.kind == kindMap:
		checked = r.checkMapping(as, n, field)
	default:
		checked = n
	}
	if s.then != nil {
		return s.then(r, checked, field)
	}
	return checked
}

func curlyQuoted(n *node) bool {
	first, _ := utf8.DecodeRuneInString(n.written)
	return isCurlyQuote(first)
}

func (s *shape) allows(n *node) bool {
	switch n.kind {
	case kindText:
		return s.pattern.MatchString(n.text)
	case kindNumber:
		value := n.number()
		return value >= s.least && value <= s.most && (!s.whole || value == math.Trunc(value))
	}
	return true
}

// mismatch says what was found in the place of s. It repeats no text that may be a credential.
func mismatch(s *shape, n *node) string {
	switch as, _ := resolve(n.text); {
	case n.kind == kindNull:
		return ", and is empty; give a value or remove it"
	case n.kind == kindList:
		return ", not a list"
	case n.kind == kindMap && s.kind == kindList:
		return ", not a mapping; begin each entry with a dash and a space"
	case n.kind == kindMap:
		return ", not a mapping"
	case s.kind == kindList:
		return ", not a single value; write [a, b], or one entry to a line after a dash and a space" + oddityIn(n.text)
	case n.kind != kindText && s.kind == kindText && n.written != "" && s.pattern.MatchString(n.written):
		return fmt.Sprintf(", not %s; to use that as text, put it in quotes", n.written)
	case n.kind != kindText && n.written != "":
		return ", not " + n.written
	case n.kind != kindText:
		return fmt.Sprintf(", not %.60s", n.text)
	case s.kind == as && as != kindText:
		return fmt.Sprintf(", not the text %q; remove the quotes", n.text)
	case s.kind == kindMap:
		return ", not text; each key needs a colon and a space after it" + oddityIn(n.text)
	case strings.Contains(n.text, "=") || looksLikeCredential(n.text):
		return ", with no value or credential in it"
	}
	return fmt.Sprintf(", not %.60q%s", n.text, oddityIn(n.text))
}

func (r *report) checkMapping(s *shape, n *node, field string) *node {
	checked := &node{kind: kindMap, line: n.line}
	var others []entry
	meant := map[string]bool{}
	for _, e := range n.entries {
		if !slices.ContainsFunc(s.members, func(m member) bool { return m.key == e.key }) {
			others = append(others, e)
			if !s.open {
				meant[r.unknown(s, e, field)] = true
			}
		}
	}
	for _, m := range s.members {
		at := slices.IndexFunc(n.entries, func(e entry) bool { return e.key == m.key })
		switch {
		case at >= 0:
			if value := r.check(m.shape, n.entries[at].value, join(field, m.key)); value != nil {
				checked.entries = append(checked.entries, entry{m.key, n.entries[at].line, value})
			}
		case m.required:
			r.fail(join(field, m.key), n.line, "is missing; it must be %s", m.shape.wants)
		case m.fallback != nil:
			checked.entries = append(checked.entries, entry{m.key, n.line, m.fallback})
		}
	}
	if s.open {
		checked.entries = append(checked.entries, others...)
	}
	if len(s.forms) > 0 {
		r.checkForms(s, n, field, meant)
	}
	return checked
}

// checkForms does not miss a key again that was only misspelled.
func (r *report) checkForms(s *shape, n *node, field string, meant map[string]bool) {
	has := func(key string) bool { return n.get(key) != nil }
	var begun [][]string
	for _, form := range s.forms {
		if slices.ContainsFunc(form, has) {
			begun = append(begun, form)
		}
	}
	if len(begun) > 1 || len(begun) == 0 && len(meant) == 0 {
		var forms []string
		for _, form := range s.forms {
			forms = append(forms, strings.Join(form, " with "))
		}
		r.fail(field, n.line, "must have exactly one of: %s", strings.Join(forms, ", "))
		return
	}
	for _, key := range slices.Concat(begun...) {
		if !has(key) && !meant[key] {
			r.fail(join(field, key), n.line, "is missing; %s go together", strings.Join(begun[0], " and "))
		}
	}
}
