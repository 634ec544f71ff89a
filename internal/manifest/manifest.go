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
	"encoding/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/yamldoc"
)

// Spec is a valid front matter. It marshals to its normalized form.
type Spec struct {
	ID    string
	front *yamldoc.Node
}

// MarshalJSON implements json.Marshaler.
func (s Spec) MarshalJSON() ([]byte, error) { return s.front.AppendJSON(nil), nil }

var _ json.Marshaler = Spec{}

// FromJSON checks a front matter that came as JSON. Its problems have no lines.
func FromJSON(frontMatter []byte) (Spec, error) {
	r := newReport()
	var spec Spec
	if root := r.ReadJSON(frontMatter); root != nil {
		spec = checkSpec(r, root, "")
	}
	if err := failureOf(r, "the manifest"); err != nil {
		return Spec{}, err
	}
	return spec, nil
}

func newReport() *yamldoc.Report {
	return &yamldoc.Report{Format: yamldoc.Format{
		Name: "manifest", Part: "the front matter", Least: "provider: local", Grammar: Grammar,
		WhyNoTags: "as nothing in a manifest is evaluated", OfBraces: "is not evaluated",
	}}
}

// document is one file: a spec, or a reference to one.
type document struct {
	spec Spec
	ref  *yamldoc.Node
	body string
}

func parse(data []byte) (doc document, r *yamldoc.Report) {
	r = newReport()
	front, firstLine, body, ok := split(r, data)
	if !ok {
		return doc, r
	}
	doc.body = body
	root := r.ReadYAML(front, firstLine)
	if root == nil {
		return doc, r
	}
	// A host manifest may well have a provider of its own, such as its model's.
	block := root.Get("sandbox")
	if block == nil || root.Get("provider") != nil && block.Get("inline") == nil && block.Get("ref") == nil {
		doc.spec = checkSpec(r, root, "")
		return doc, r
	}
	checked := r.Check(embedding(), block, "sandbox")
	if inline := block.Get("inline"); inline != nil && inline.Kind == yamldoc.KindMap {
		doc.spec = checkSpec(r, inline, "sandbox.inline")
	}
	doc.ref = checked.Get("ref")
	return doc, r
}

func checkSpec(r *yamldoc.Report, n *yamldoc.Node, field string) Spec {
	front := r.Check(Grammar(), n, field)
	// With its defaults it must still be small enough for FromJSON.
	r.CheckSize(front, n.Line)
	return Spec{ID: front.Get("id").String(), front: front}
}

func failureOf(r *yamldoc.Report, name string) error {
	if failure := r.Failure(protocol.CodeManifestInvalid, "correct the manifest; `berth spec schema` describes every field", name); failure != nil {
		return failure
	}
	return nil
}
