// Package erasure decides when keys can be given up: once nothing that is still in use is sealed under them.
package erasure

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/rules/spec"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
)

// Uses returns the content under those keys that berth still needs.
func Uses(v *state.View, keys []string) []rules.Use {
	return slices.DeleteFunc(slices.Concat(box.Uses(v), spec.Uses(v), draft.Uses(v), workflow.Uses(v), environment.Uses(v)), func(use rules.Use) bool { return !slices.Contains(keys, use.Content.Key) })
}

// Reseal puts content under a new key in the place of a use's, unless that has changed meanwhile.
type Reseal struct {
	Use     rules.Use
	Content events.Sealed
}

// Essential implements rules.Essential.
func (Reseal) Essential() {}

// Decide implements rules.Command.
func (c Reseal) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if box.Replaced(v, c.Use) || spec.Replaced(v, c.Use) || draft.Replaced(v, c.Use) {
		return rules.Decision{}, nil
	}
	resealed := &events.ContentResealed{Field: c.Use.Field, Content: c.Content}
	return rules.Decision{Events: []rules.NewEvent{{Subject: c.Use.Subject, Box: c.Use.Box, Payload: resealed}}}, nil
}

// Erase gives up keys of one class.
type Erase struct {
	events.ContentErased
	// Unreadable names keys whose content cannot be resealed, as it is lost already.
	Unreadable []string
}

// Essential implements rules.Essential.
func (Erase) Essential() {}

// Decide implements rules.Command.
func (c Erase) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := access.RequireAdmin(v, call.Actor, "erase content"); err != nil {
		return rules.Decision{}, err
	}
	for _, use := range Uses(v, c.Keys) {
		if !slices.Contains(c.Unreadable, use.Content.Key) {
			return rules.Decision{}, protocol.Errorf(protocol.CodeUnavailable, "try again", "%s has just begun to use key %s", use.Subject, use.Content.Key)
		}
	}
	return rules.Decision{Events: []rules.NewEvent{{Subject: retention.Subject(c.Class), Payload: &c.ContentErased}}}, nil
}
