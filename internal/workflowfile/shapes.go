package workflowfile

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/yamldoc"
)

func (r nameRule) shape() *yamldoc.Shape {
	return &yamldoc.Shape{Kind: yamldoc.KindText, Wants: r.wants, Pattern: r.pattern()}
}

func someText(wants string) *yamldoc.Shape { return yamldoc.Text(wants, `\S`) }

func boolean() *yamldoc.Shape { return &yamldoc.Shape{Kind: yamldoc.KindBool, Wants: "true or false"} }

// spelt also takes a number or a boolean for text, as its author wrote it.
func spelt(text *yamldoc.Shape) *yamldoc.Shape {
	number := &yamldoc.Shape{Kind: yamldoc.KindNumber, Least: -math.MaxFloat64, Most: math.MaxFloat64}
	return yamldoc.Either(text.Wants, text, number, boolean()).And(func(_ *yamldoc.Report, n *yamldoc.Node, _ string) *yamldoc.Node {
		if n.Kind == yamldoc.KindText {
			return n
		}
		return &yamldoc.Node{Kind: yamldoc.KindText, Line: n.Line, Text: n.Written}
	})
}

// short lets the value of a mapping's first key stand for the mapping.
func short(long *yamldoc.Shape) *yamldoc.Shape {
	first := long.Members[0]
	text := &yamldoc.Shape{Kind: yamldoc.KindText, Pattern: first.Shape.Pattern}
	return yamldoc.Either(first.Shape.Wants+", or "+long.Wants, long, text.And(func(_ *yamldoc.Report, n *yamldoc.Node, _ string) *yamldoc.Node {
		return &yamldoc.Node{Kind: yamldoc.KindMap, Line: n.Line, Entries: []yamldoc.Entry{{Key: first.Key, Line: n.Line, Value: n}}}
	}))
}

func orNothing(s *yamldoc.Shape) *yamldoc.Shape {
	choices := s.Choices
	if choices == nil {
		choices = []*yamldoc.Shape{s}
	}
	return yamldoc.Either(s.Wants, append(slices.Clip(choices), &yamldoc.Shape{Kind: yamldoc.KindNull})...)
}

// duration becomes a number of milliseconds.
func duration() *yamldoc.Shape {
	const wants = "a duration from 1ms to 365d, such as 90s, 10m or 1d12h"
	return yamldoc.Text(wants, `^([0-9]*\.?[0-9]+(ms|s|m|h|d))+$`).And(func(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
		span, err := timespan.Parse(n.Text)
		if err != nil || span.Milliseconds() > maxMillis {
			r.Fail(field, n.Line, "must be %s, not %.60q", wants, n.Text)
			return nil
		}
		return &yamldoc.Node{Kind: yamldoc.KindNumber, Line: n.Line, Text: strconv.FormatInt(span.Milliseconds(), 10)}
	})
}

func anyValue() *yamldoc.Shape { return new(yamldoc.Shape).And(checkNumbers) }

var plainNumber = lazyPattern(`^-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$`)

// checkNumbers refuses those that would reach a command in another spelling, as the version 1.20 would.
func checkNumbers(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
	const largestExact = 1 << 53
	switch {
	case n.Kind != yamldoc.KindNumber:
	case math.Abs(n.Number()) >= largestExact:
		r.Fail(field, n.Line, "%s is too large to be kept exactly as a number; put it in quotes", n.Written)
	case !plainNumber().MatchString(n.Written):
		r.Fail(field, n.Line, "%s would be read as the number %s; write that, or put it in quotes to keep it as text", n.Written, strconv.FormatFloat(n.Number(), 'f', -1, 64))
	}
	for i, item := range n.Items {
		checkNumbers(r, item, yamldoc.Join(field, strconv.Itoa(i)))
	}
	for _, e := range n.Entries {
		checkNumbers(r, e.Value, yamldoc.Join(field, e.Key))
	}
	return n
}

// advising gives advice for keys that people bring from other tools. Each entry has its keys with spaces between them.
func advising(s *yamldoc.Shape, advice map[string]string) *yamldoc.Shape {
	s.Stray = func(key string) string {
		for keys, text := range advice {
			if slices.Contains(strings.Fields(keys), key) {
				return text
			}
		}
		return ""
	}
	return s
}
