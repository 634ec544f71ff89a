// Package yamldoc reads YAML that people have written, and checks it against a grammar.
//
//	report := yamldoc.Report{Format: format}
//	if root := report.ReadFile(data); root != nil {
//		checked = report.Check(grammar, root, "")
//	}
//
// All mistakes are reported at once, with their lines and likely causes, and the work on any input is bounded.
// One grammar gives both the checks and the JSON Schema.
package yamldoc

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

// Format has the words in which messages speak of one sort of document.
type Format struct {
	Name      string // such as "manifest"
	Part      string // what is YAML, such as "the front matter"
	Least     string // what it cannot do without
	WhyNoTags string // completes "the tag cannot be used here, …"
	OfBraces  string // completes "a value with {{ goes in quotes, and …"
	Templates bool   // its texts may hold ${{ }}
	// Grammar is searched for the home of a misplaced key. Without it, only the mapping that has the key is.
	Grammar func() *Shape
}

// Report collects what is found in one text.
type Report struct {
	Format           Format
	Errors, Warnings []protocol.Problem
}

// Fail adds an error.
func (r *Report) Fail(field string, line int, format string, args ...any) {
	r.Errors = append(r.Errors, Problem(field, line, format, args...))
}

// Warn adds a warning.
func (r *Report) Warn(field string, line int, format string, args ...any) {
	r.Warnings = append(r.Warnings, Problem(field, line, format, args...))
}

// Problem returns one whose message is safe to print.
func Problem(field string, line int, format string, args ...any) protocol.Problem {
	return protocol.Problem{Field: field, Line: line, Message: scrub.Line(fmt.Sprintf(format, args...))}
}

// ByLine sorts problems in place, and drops repeats.
func ByLine(problems []protocol.Problem) []protocol.Problem {
	slices.SortStableFunc(problems, func(a, b protocol.Problem) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(problems)
}

// Describe writes a problem as FILE:LINE: field: message.
func Describe(file string, p protocol.Problem) string {
	if p.Line > 0 {
		file = fmt.Sprintf("%s:%d", file, p.Line)
	}
	if p.Field == "" {
		return file + ": " + p.Message
	}
	return file + ": " + p.Field + ": " + p.Message
}

// Failure returns the refusal of the named document with all its errors, or nil if it has none.
func (r *Report) Failure(code protocol.Code, remedy, name string) *protocol.Error {
	if len(r.Errors) == 0 {
		return nil
	}
	problems, count := ByLine(r.Errors), "1 error"
	if len(problems) > 1 {
		count = fmt.Sprintf("%d errors", len(problems))
	}
	failure := protocol.Errorf(code, remedy, "%s has %s", name, count)
	failure.Problems = problems
	return failure
}
