package yamldoc

import (
	"regexp"
	"strconv"
	"strings"
)

// Text is text that matches a pattern.
func Text(wants, pattern string) *Shape {
	return &Shape{Kind: KindText, Wants: wants, Pattern: regexp.MustCompile(pattern)}
}

// Integer is a whole number. A unit begins with a space.
func Integer(unit string, least, most int64) *Shape {
	wants := "a whole number" + unit + " from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10)
	return &Shape{Kind: KindNumber, Wants: wants, Whole: true, Least: float64(least), Most: float64(most)}
}

// List is a list of items of one shape.
func List(of string, item *Shape) *Shape {
	return &Shape{Kind: KindList, Wants: "a list of " + of, Item: item}
}

// Mapping has no keys but its members.
func Mapping(members ...Member) *Shape {
	s := &Shape{Kind: KindMap, Members: members}
	s.Wants = "a mapping with keys from " + strings.Join(s.Keys(), ", ")
	return s
}

// Named is a mapping whose keys are its author's own.
func Named(wants string, value *Shape) *Shape {
	return &Shape{Kind: KindMap, Wants: wants, Item: value, Open: true}
}

// FreeForm is a mapping that may have any other keys too.
func FreeForm(members ...Member) *Shape {
	return &Shape{Kind: KindMap, Wants: "a mapping", Members: members, Open: true}
}

// Either is one of several shapes.
func Either(wants string, choices ...*Shape) *Shape { return &Shape{Wants: wants, Choices: choices} }

// OneOrMany is a mapping, or a list of such.
func OneOrMany(s *Shape) *Shape {
	return Either(s.Wants+", or a list of those", s, List("mappings", s))
}

// OneOf takes each form's keys with spaces between them.
func (s *Shape) OneOf(forms ...string) *Shape {
	for _, form := range forms {
		s.Forms = append(s.Forms, strings.Fields(form))
	}
	return s
}

// And sets Then.
func (s *Shape) And(then func(r *Report, n *Node, field string) *Node) *Shape {
	s.Then = then
	return s
}

// Key returns an optional member.
func Key(name string, s *Shape, doc string) Member { return Member{Key: name, Shape: s, Doc: doc} }

// Needed makes a member required.
func (m Member) Needed() Member { m.Required = true; return m }

// Older makes a member deprecated.
func (m Member) Older() Member { m.Deprecated = true; return m }

// Or gives a member a default.
func (m Member) Or(fallback *Node) Member { m.Fallback = fallback; return m }

// Member returns the shape under a key, or nil.
func (s *Shape) Member(key string) *Shape {
	for _, m := range s.Members {
		if m.Key == key {
			return m.Shape
		}
	}
	return nil
}
