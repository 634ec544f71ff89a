package yamldoc

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Shape says what a value may be. It is both checked against and written out as JSON Schema.
// One with neither a kind nor choices takes any value.
type Shape struct {
	Kind  Kind
	Wants string // completes "must be …"

	Pattern     *regexp.Regexp // of text
	Least, Most float64        // of a number
	Whole       bool
	Item        *Shape   // of a list, or of the other keys of a mapping that is open
	Members     []Member // of a mapping
	Open        bool     // other keys are kept
	// Forms are sets of keys, of which a mapping has exactly one.
	Forms [][]string
	// Stray may have advice for a key that is unknown.
	Stray func(key string) string
	// Choices stand in the place of all the above. The first that has the value's kind, and whose Mark it has, is picked.
	Choices []*Shape
	Mark    string // a key

	// Then sees the checked value, for the rules that no schema can state, and returns its normal form.
	Then func(r *Report, n *Node, field string) *Node
}

// Member is a key that a mapping may have.
type Member struct {
	Key, Doc   string
	Shape      *Shape
	Required   bool
	Deprecated bool
	Fallback   *Node
}

// Check returns the normal form of n, or nil if nothing of it is usable. It leaves n as it is, since aliases share nodes.
func (r *Report) Check(s *Shape, n *Node, field string) (checked *Node) {
	if n.Kind == KindBroken {
		return nil
	}
	as := s
	for _, choice := range s.Choices {
		if choice.Kind == n.Kind && (choice.Mark == "" || n.Get(choice.Mark) != nil) {
			as = choice
			break
		}
	}
	switch {
	case s.Kind == KindBroken && s.Choices == nil:
		checked = n
	case n.Kind != as.Kind || !as.allows(n):
		r.Fail(field, n.Line, "must be %s%s", s.Wants, mismatch(as, n))
		return nil
	case n.Kind == KindText && curlyQuoted(n):
		r.Fail(field, n.Line, "the quotes would be part of the value%s", OddityIn(n.Text))
		return nil
	case n.Kind == KindList:
		checked = &Node{Kind: KindList, Line: n.Line}
		for i, item := range n.Items {
			checked.Items = append(checked.Items, r.checkItem(as.Item, item, Join(field, strconv.Itoa(i))))
		}
	case n.Kind == KindMap:
		checked = r.checkMapping(as, n, field)
	default:
		checked = n
	}
	if as != s && as.Then != nil {
		if checked = as.Then(r, checked, field); checked == nil {
			return nil
		}
	}
	if s.Then != nil {
		return s.Then(r, checked, field)
	}
	return checked
}

// checkItem keeps the place of what is unusable, so that the others keep their numbers and its name stays known.
func (r *Report) checkItem(s *Shape, n *Node, field string) *Node {
	if checked := r.Check(s, n, field); checked != nil {
		return checked
	}
	return &Node{Line: n.Line}
}

func curlyQuoted(n *Node) bool {
	first, _ := utf8.DecodeRuneInString(n.Written)
	return isCurlyQuote(first)
}

func (s *Shape) allows(n *Node) bool {
	switch n.Kind {
	case KindText:
		return s.Pattern.MatchString(n.Text)
	case KindNumber:
		value := n.Number()
		return value >= s.Least && value <= s.Most && (!s.Whole || value == math.Trunc(value))
	}
	return true
}

// mismatch says what was found in the place of s. It repeats no text that may be a credential.
func mismatch(s *Shape, n *Node) string {
	switch as, _ := resolve(n.Text); {
	case n.Kind == KindNull:
		return ", and is empty; give a value or remove it"
	case n.Kind == KindList:
		return ", not a list"
	case n.Kind == KindMap && s.Kind == KindList:
		return ", not a mapping; begin each entry with a dash and a space"
	case n.Kind == KindMap:
		return ", not a mapping"
	case s.Kind == KindList:
		return ", not a single value; write [a, b], or one entry to a line after a dash and a space" + OddityIn(n.Text)
	case n.Kind != KindText && s.Kind == KindText && n.Written != "" && s.Pattern.MatchString(n.Written):
		return fmt.Sprintf(", not %s; to use that as text, put it in quotes", n.Written)
	case n.Kind != KindText && n.Written != "":
		return ", not " + n.Written
	case n.Kind != KindText:
		return fmt.Sprintf(", not %.60s", n.Text)
	case s.Kind == as && as != KindText:
		return fmt.Sprintf(", not the text %q; remove the quotes", n.Text)
	case s.Kind == KindMap:
		return ", not text; each key needs a colon and a space after it" + OddityIn(n.Text)
	case strings.Contains(n.Text, "=") || LooksLikeCredential(n.Text):
		return ", with no value or credential in it"
	}
	return fmt.Sprintf(", not %.60q%s", n.Text, OddityIn(n.Text))
}

func (r *Report) checkMapping(s *Shape, n *Node, field string) *Node {
	checked := &Node{Kind: KindMap, Line: n.Line}
	var others []Entry
	meant := map[string]bool{}
	for _, e := range n.Entries {
		if !slices.ContainsFunc(s.Members, func(m Member) bool { return m.Key == e.Key }) {
			if s.Item != nil {
				e.Value = r.checkItem(s.Item, e.Value, Join(field, e.Key))
			}
			others = append(others, e)
			if !s.Open {
				meant[r.unknown(s, e, field)] = true
			}
		}
	}
	for _, m := range s.Members {
		at := slices.IndexFunc(n.Entries, func(e Entry) bool { return e.Key == m.Key })
		switch {
		case at >= 0:
			if value := r.Check(m.Shape, n.Entries[at].Value, Join(field, m.Key)); value != nil {
				checked.Entries = append(checked.Entries, Entry{m.Key, n.Entries[at].Line, value})
			}
		case m.Required:
			r.Fail(Join(field, m.Key), n.Line, "is missing; it must be %s", m.Shape.Wants)
		case m.Fallback != nil:
			checked.Entries = append(checked.Entries, Entry{m.Key, n.Line, m.Fallback})
		}
	}
	if s.Open {
		checked.Entries = append(checked.Entries, others...)
	}
	if len(s.Forms) > 0 {
		r.checkForms(s, n, field, meant)
	}
	return checked
}

// checkForms does not miss a key again that was only misspelled.
func (r *Report) checkForms(s *Shape, n *Node, field string, meant map[string]bool) {
	has := func(key string) bool { return n.Get(key) != nil }
	var begun [][]string
	for _, form := range s.Forms {
		if slices.ContainsFunc(form, has) {
			begun = append(begun, form)
		}
	}
	if len(begun) > 1 || len(begun) == 0 && len(meant) == 0 {
		var forms []string
		for _, form := range s.Forms {
			forms = append(forms, strings.Join(form, " with "))
		}
		r.Fail(field, n.Line, "must have exactly one of: %s", strings.Join(forms, ", "))
		return
	}
	for _, key := range slices.Concat(begun...) {
		if !has(key) && !meant[key] {
			r.Fail(Join(field, key), n.Line, "is missing; %s go together", strings.Join(begun[0], " and "))
		}
	}
}
