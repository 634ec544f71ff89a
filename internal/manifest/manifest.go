// Package manifest reads SANDBOX.md files (AIP-36), and turns them into requests for boxes.
//
//	loaded, err := manifest.Load("SANDBOX.md", registry)
//	request.Env = loaded.Spec.CallerEnv(os.LookupEnv)
//	err = loaded.Spec.Apply(loaded.Dir, &request)
//
// Only Load and WithPolicyFiles do I/O, and nothing is evaluated. All mistakes are reported at once, and the work on any input is bounded.
// One grammar gives both the checks and the JSON Schema.
package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

// Spec is a valid front matter. It marshals to its normalized form.
type Spec struct {
	ID    string
	front *node
}

// MarshalJSON implements json.Marshaler.
func (s Spec) MarshalJSON() ([]byte, error) { return s.front.appendJSON(nil), nil }

var _ json.Marshaler = Spec{}

// FromJSON checks a front matter that came as JSON. Its problems have no lines.
func FromJSON(frontMatter []byte) (Spec, error) {
	var r report
	var spec Spec
	if root := r.readJSON(frontMatter); root != nil {
		spec = r.spec(root, "")
	}
	if err := r.failure("the manifest"); err != nil {
		return Spec{}, err
	}
	return spec, nil
}

// document is one file: a spec, or a reference to one.
type document struct {
	spec Spec
	ref  *node
	body string
}

func parse(data []byte) (doc document, r report) {
	front, firstLine, body, ok := r.split(data)
	if !ok {
		return doc, r
	}
	doc.body = body
	root := r.readYAML(front, firstLine)
	if root == nil {
		return doc, r
	}
	// A host manifest may well have a provider of its own, such as its model's.
	block := root.get("sandbox")
	if block == nil || root.get("provider") != nil && block.get("inline") == nil && block.get("ref") == nil {
		doc.spec = r.spec(root, "")
		return doc, r
	}
	checked := r.check(embedding(), block, "sandbox")
	if inline := block.get("inline"); inline != nil && inline.kind == kindMap {
		doc.spec = r.spec(inline, "sandbox.inline")
	}
	doc.ref = checked.get("ref")
	return doc, r
}

func (r *report) spec(n *node, field string) Spec {
	front := r.check(grammar(), n, field)
	// With its defaults it must still be small enough for FromJSON.
	if excess := new(budget).spendTree(front); excess != "" {
		r.fail("", n.line, "%s", excess)
	}
	return Spec{ID: front.get("id").string(), front: front}
}

// report collects what is found in one text.
type report struct {
	errors, warnings []protocol.Problem
}

func (r *report) fail(field string, line int, format string, args ...any) {
	r.errors = append(r.errors, problem(field, line, format, args...))
}

func (r *report) warn(field string, line int, format string, args ...any) {
	r.warnings = append(r.warnings, problem(field, line, format, args...))
}

func problem(field string, line int, format string, args ...any) protocol.Problem {
	return protocol.Problem{Field: field, Line: line, Message: scrub.Line(fmt.Sprintf(format, args...))}
}

func byLine(problems []protocol.Problem) []protocol.Problem {
	slices.SortStableFunc(problems, func(a, b protocol.Problem) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(problems)
}

func (r *report) failure(name string) error {
	if len(r.errors) == 0 {
		return nil
	}
	problems, count := byLine(r.errors), "1 error"
	if len(problems) > 1 {
		count = fmt.Sprintf("%d errors", len(problems))
	}
	err := protocol.Errorf(protocol.CodeManifestInvalid, "correct the manifest; `berth spec schema` describes every field", "%s has %s", name, count)
	err.Problems = problems
	return err
}
