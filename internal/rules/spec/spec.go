// Package spec keeps the manifests that are registered by id.
package spec

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "spec"

	subjectPrefix = "spec/"
)

// Rules is the rules.Set of registered manifests.
type Rules struct{ rules.Passive }

type row struct {
	events.SpecAdded
	Owner string `json:"owner"`
}

var specs = state.NewIndex[row]("spec")

// Add registers a manifest that has been checked and sealed.
type Add events.SpecAdded

// Decide implements rules.Command.
func (c Add) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if earlier, taken := specs.Get(v, c.ID); taken && earlier.Owner != call.Actor && !access.Of(v, call.Actor).IsAdmin() {
		return rules.Decision{}, protocol.Errorf(protocol.CodeForbidden, "give yours another id", "%s was registered by %s", c.ID, earlier.Owner)
	}
	if err := retention.CheckKeys(v, &c.FrontMatter); err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Events: []rules.Draft{{Subject: subjectPrefix + c.ID, Payload: (*events.SpecAdded)(&c)}}}, nil
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.SpecAdded:
		specs.Put(tx, p.ID, row{*p, fact.Actor})
	case *events.ContentResealed:
		if spec, ok := named(&tx.View, fact.Subject); ok {
			spec.FrontMatter = p.Content
			specs.Put(tx, spec.ID, spec)
		}
	}
}

func named(v *state.View, subject string) (row, bool) {
	if id, ours := strings.CutPrefix(subject, subjectPrefix); ours {
		return specs.Get(v, id)
	}
	return row{}, false
}

// Find returns the manifest with that id.
func Find(v *state.View, id string) (events.SpecAdded, error) {
	spec, ok := specs.Get(v, id)
	if !ok {
		return spec.SpecAdded, protocol.Errorf(protocol.CodeRefUnresolvable, "register it with `berth spec add FILE`", "no manifest is registered as %.200q", id)
	}
	return spec.SpecAdded, nil
}

// Uses returns the registered manifests.
func Uses(v *state.View) (uses []rules.Use) {
	for id, spec := range specs.Scan(v, "", "") {
		uses = append(uses, rules.Use{Subject: subjectPrefix + id, Field: "frontMatter", Owner: spec.Owner, Content: spec.FrontMatter})
	}
	return uses
}

// Replaced reports whether a use is that of a manifest which has been registered anew since.
func Replaced(v *state.View, use rules.Use) bool {
	spec, ok := named(v, use.Subject)
	return ok && (spec.FrontMatter.Blob != use.Content.Blob || !slices.Equal(spec.FrontMatter.Data, use.Content.Data))
}
