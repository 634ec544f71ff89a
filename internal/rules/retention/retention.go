// Package retention keeps how long each class of content is kept, and which keys have been erased.
package retention

import (
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "retention"

	restorePointDays = 30
	maxDays          = 36500
)

// Rules is the rules.Set of retention.
type Rules struct{ rules.Passive }

// SealedClasses are those that are erased by their keys.
var SealedClasses = []events.Class{
	events.ClassCommands, events.ClassOutput, events.ClassManifests, events.ClassRecordings, events.ClassDrafts, events.ClassMessages,
}

var (
	days   = state.NewTable[int]("retention")
	erased = state.NewIndex[uint64]("erased-key") // the position of each one's erasure
	// latestErased is the latest day of any such key. It stays in memory, and spares most commands a look-up that finds nothing.
	latestErased = state.NewTable[string]("erased-day")
)

// Subject returns the subject of a class's events.
func Subject(class events.Class) string { return "retention/" + string(class) }

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.RetentionSet:
		days.Put(tx, string(p.Class), p.Days)
	case *events.LogEpochStarted:
		latest, _ := latestErased.Get(&tx.View, "")
		latestErased.Put(tx, "", latest) // since only a row that exists is kept in memory
	case *events.ContentErased:
		latest, _ := latestErased.Get(&tx.View, "")
		for _, key := range p.Keys {
			erased.Put(tx, key, fact.Position)
			latest = max(latest, dayOf(key))
		}
		latestErased.Put(tx, "", latest)
	}
}

func daysOf(v *state.View, class events.Class) int {
	set, ok := days.Get(v, string(class))
	if !ok && class == events.ClassRestorePoints {
		return restorePointDays
	}
	return set
}

// Of returns for how long a class is kept, or 0 for ever.
func Of(v *state.View, class events.Class) time.Duration {
	return time.Duration(daysOf(v, class)) * 24 * time.Hour
}

// Describe returns the setting of every class.
func Describe(v *state.View) (all protocol.Retentions) {
	for _, class := range append(slices.Clip(SealedClasses), events.ClassRestorePoints) {
		all.Classes = append(all.Classes, protocol.Retention{Class: class, Days: daysOf(v, class)})
	}
	return all
}

// IsErased reports whether the log has given a key up.
func IsErased(v *state.View, key string) bool {
	if latest, _ := latestErased.Get(v, ""); dayOf(key) > latest {
		return false
	}
	_, ok := erased.Get(v, key)
	return ok
}

// dayOf returns the part of a key's name that follows its class.
func dayOf(key string) string {
	_, rest, _ := strings.Cut(key, "-")
	day, _, _ := strings.Cut(rest, "-")
	return day
}

// CheckKeys refuses content whose key was erased between its sealing and its command's turn.
func CheckKeys(v *state.View, contents ...*events.Sealed) error {
	for _, content := range contents {
		if content != nil && IsErased(v, content.Key) {
			return protocol.Errorf(protocol.CodeUnavailable, "try again", "key %s was erased while the request was on its way", content.Key)
		}
	}
	return nil
}

// Set changes for how long a class is kept.
type Set protocol.Retention

// Essential implements rules.Essential, since it can free space.
func (Set) Essential() {}

// Decide implements rules.Command.
func (c Set) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := access.RequireAdmin(v, call.Actor, "set retention"); err != nil {
		return rules.Decision{}, err
	}
	if c.Class != events.ClassRestorePoints && !slices.Contains(SealedClasses, c.Class) {
		return rules.Decision{}, protocol.Errorf(protocol.CodeInvalidRequest, "choose commands, output, manifests, recordings, drafts, messages or restore-points", "%.40q is not a class of content", c.Class)
	}
	if c.Days < 0 || c.Days > maxDays {
		return rules.Decision{}, protocol.Errorf(protocol.CodeInvalidRequest, "give 0 to keep it for ever", "retention must be from 0 to %d days, not %d", maxDays, c.Days)
	}
	decision := rules.Decision{Answer: func(v *state.View) any { return Describe(v) }}
	if daysOf(v, c.Class) != c.Days {
		decision.Events = []rules.NewEvent{{Subject: Subject(c.Class), Payload: &events.RetentionSet{Class: c.Class, Days: c.Days}}}
	}
	return decision, nil
}
