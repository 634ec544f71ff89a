// Package egress keeps the rules for what boxes may reach, the record of what they tried, and their source addresses.
package egress

import (
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "egress"

	timerRule = "egress-rule"
)

// Rules is the rules.Set of egress.
type Rules struct{ rules.Passive }

// policies has no row for a box that never had a rule. A row outlasts its box, for an undelete.
var policies = state.NewTable[Policy]("egress-policy")

// Subject returns the subject of the events about a box's rules and decisions.
func Subject(id string) string { return "egress/" + id }

// PolicyOf returns a box's rules as they stand.
func PolicyOf(v *state.View, id string) Policy {
	policy, _ := policies.Get(v, id)
	return policy
}

func about(id string, payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: Subject(id), Box: id, Payload: payload}
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	change := func(host string, to Policy) {
		policies.Put(tx, fact.Box, to)
		rules.ClearTimer(tx, timerRule, fact.Box+"/"+host)
	}
	switch p := fact.Payload.(type) {
	case *events.BoxBootRequested:
		if policy := Allowing(p.Allow); len(policy) > 0 {
			for i := range policy {
				policy[i].Actor, policy[i].SetAt = fact.Actor, fact.Time
			}
			policies.Put(tx, fact.Box, policy)
		}
	case *events.EgressRuleSet:
		rule := Rule{EgressRuleSet: *p, Actor: fact.Actor, SetAt: fact.Time}
		if change(p.Host, PolicyOf(&tx.View, fact.Box).with(rule)); rule.expires() {
			rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerRule, Target: fact.Box + "/" + p.Host, Due: p.ExpiresAt, Cause: fact.Position})
		}
	case *events.EgressRuleExpired:
		change(p.Host, PolicyOf(&tx.View, fact.Box).without(p.Host, true))
	case *events.EgressRuleRemoved:
		change(p.Host, PolicyOf(&tx.View, fact.Box).without(p.Host, false))
	case *events.EgressDecided:
		count(tx, fact.Box, p.Decisions)
	default:
		evolvePool(tx, fact)
	}
}

// Vet implements rules.Guard.
func (Rules) Vet(v *state.View, _ rules.Call, newEvent rules.NewEvent) (err error) {
	switch p := newEvent.Payload.(type) {
	case *events.BoxBootRequested:
		if _, err = normalizeAll(p.Allow); err == nil {
			_, err = chooseAddress(v, *p)
		}
	case *events.BoxUndeleteRequested:
		row, _ := box.Boxes.Get(v, newEvent.Box)
		_, err = chooseAddress(v, row.Spec)
	}
	return err
}

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch p := fact.Payload.(type) {
	case *events.BoxBootRequested:
		return append(assignAddress(v, fact.Box, *p), inherit(v, fact.Box, p.From)...)
	case *events.BoxUndeleteRequested, *events.BoxFound:
		row, _ := box.Boxes.Get(v, fact.Box)
		return assignAddress(v, fact.Box, row.Spec)
	}
	return nil
}

// inherit repeats for a fork what has changed in its source since that booted.
func inherit(v *state.View, id, from string) (newEvents []rules.NewEvent) {
	if from == "" {
		return nil
	}
	snapshot, _ := box.Snapshots.Get(v, from)
	if !snapshot.ForFork {
		return nil
	}
	source := PolicyOf(v, snapshot.Box)
	for _, first := range Allowing(snapshot.Spec.Allow) {
		if !slices.ContainsFunc(source, func(rule Rule) bool { return rule.AtBoot && rule.Host == first.Host }) {
			newEvents = append(newEvents, about(id, &events.EgressRuleRemoved{Host: first.Host}))
		}
	}
	for _, rule := range source {
		if !rule.AtBoot {
			newEvents = append(newEvents, about(id, &rule.EgressRuleSet))
		}
	}
	return newEvents
}

// Repeat returns the events that give a box with no rules those of another.
func Repeat(v *state.View, from, to string) (newEvents []rules.NewEvent) {
	for _, rule := range PolicyOf(v, from) {
		newEvents = append(newEvents, about(to, &rule.EgressRuleSet))
	}
	return newEvents
}

// Fire implements rules.Set.
func (Rules) Fire(_ *state.View, timer rules.Timer, _ time.Time) []rules.NewEvent {
	id, host, _ := strings.Cut(timer.Target, "/")
	return []rules.NewEvent{about(id, &events.EgressRuleExpired{Host: host})}
}
