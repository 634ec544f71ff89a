// Package spec keeps the manifests that are registered by id.
package spec

import (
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

// keyOf returns where a manifest is kept that only one actor can use. An admin's is under its id.
func keyOf(id, actor string) string { return id + "/" + actor }

// Add registers a manifest that has been checked and sealed. A member's is theirs alone, since a manifest takes variables
// and secrets from whoever boots it, and can let others in.
type Add events.SpecAdded

// Decide implements rules.Command.
func (c Add) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := retention.CheckKeys(v, &c.FrontMatter); err != nil {
		return rules.Decision{}, err
	}
	key := keyOf(c.ID, call.Actor)
	if _, hasOwn := specs.Get(v, key); access.Of(v, call.Actor).IsAdmin() && !hasOwn {
		key = c.ID
	}
	return rules.Decision{Events: []rules.NewEvent{{Subject: subjectPrefix + key, Payload: (*events.SpecAdded)(&c)}}}, nil
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.SpecAdded:
		specs.Put(tx, strings.TrimPrefix(fact.Subject, subjectPrefix), row{*p, fact.Actor})
	case *events.ContentResealed:
		if spec, ok := named(&tx.View, fact.Subject); ok {
			spec.FrontMatter = p.Content
			specs.Put(tx, strings.TrimPrefix(fact.Subject, subjectPrefix), spec)
		}
	}
}

func named(v *state.View, subject string) (row, bool) {
	if id, ours := strings.CutPrefix(subject, subjectPrefix); ours {
		return specs.Get(v, id)
	}
	return row{}, false
}

// Find returns the actor's own manifest with that id, or else an admin's.
func Find(v *state.View, actor, id string) (events.SpecAdded, error) {
	spec, ok := specs.Get(v, keyOf(id, actor))
	if !ok {
		spec, ok = specs.Get(v, id)
	}
	if !ok || spec.ID != id {
		return events.SpecAdded{}, protocol.Errorf(protocol.CodeRefUnresolvable, "register it with `berth spec add FILE`", "neither you nor an admin has registered a manifest as %.200q", id)
	}
	return spec.SpecAdded, nil
}

// Uses returns the registered manifests.
func Uses(v *state.View) (uses []rules.Use) {
	for key, spec := range specs.Scan(v, "", "") {
		uses = append(uses, rules.Use{Subject: subjectPrefix + key, Field: "frontMatter", Owner: spec.Owner, Content: spec.FrontMatter})
	}
	return uses
}

// Replaced reports whether a use is that of a manifest which has been registered anew since.
func Replaced(v *state.View, use rules.Use) bool {
	spec, ok := named(v, use.Subject)
	return ok && !use.IsOf(&spec.FrontMatter)
}
