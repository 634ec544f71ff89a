package egress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	// MaxRecord is how many decisions one Record may have, so that its event fits whatever their names.
	MaxRecord = 64
	// maxListed is how many verdicts of a box keep their host: so many allowed ones, and apart from them so many denied,
	// so that a flood of denials cannot hide where it did connect.
	maxListed = 1000
)

// listed counts a box's rows in decisions.
type listed struct {
	Allowed int `json:"allowed"`
	Denied  int `json:"denied"`
}

var (
	decisions = state.NewIndex[events.EgressDecision]("egress-decision")
	listings  = state.NewTable[listed]("egress-listed")
)

func keyOf(id string, v events.EgressVerdict) string {
	return fmt.Sprintf("%s/%s %d %t %s %s", id, v.Host, v.Port, v.Allowed, v.Rule, v.Reason)
}

func (l *listed) of(verdict events.EgressVerdict) *int {
	if verdict.Allowed {
		return &l.Allowed
	}
	return &l.Denied
}

// Unlisted returns the verdict under which one is counted when there is no room to list it.
func Unlisted(verdict events.EgressVerdict) events.EgressVerdict {
	return events.EgressVerdict{Allowed: verdict.Allowed}
}

// Sum adds a later count to an earlier one, which may be the zero value.
func Sum(earlier, later events.EgressDecision) events.EgressDecision {
	if earlier.Count > 0 {
		later.Count += earlier.Count
		later.FirstAt = slices.MinFunc([]time.Time{earlier.FirstAt, later.FirstAt}, time.Time.Compare)
		later.LastAt = slices.MaxFunc([]time.Time{earlier.LastAt, later.LastAt}, time.Time.Compare)
	}
	return later
}

// Record stores what a node has decided for a box.
type Record struct {
	Box       string
	Decisions []events.EgressDecision
}

// Decide implements rules.Command.
func (c Record) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	rows, _ := listings.Get(v, c.Box)
	sums := map[string]events.EgressDecision{}
	for _, decision := range c.Decisions {
		if _, known := decisions.Get(v, keyOf(c.Box, decision.EgressVerdict)); !known {
			if *rows.of(decision.EgressVerdict)++; *rows.of(decision.EgressVerdict) > maxListed {
				decision.EgressVerdict = Unlisted(decision.EgressVerdict)
			}
		}
		key := keyOf(c.Box, decision.EgressVerdict)
		sums[key] = Sum(sums[key], decision)
	}
	decided := &events.EgressDecided{}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		decided.Decisions = append(decided.Decisions, sums[key])
	}
	return rules.Decision{Events: []rules.NewEvent{about(c.Box, decided)}}, nil
}

func count(tx *state.Tx, id string, news []events.EgressDecision) {
	rows, _ := listings.Get(&tx.View, id)
	for _, decision := range news {
		key := keyOf(id, decision.EgressVerdict)
		earlier, known := decisions.Get(&tx.View, key)
		if !known {
			*rows.of(decision.EgressVerdict)++
		}
		decisions.Put(tx, key, Sum(earlier, decision))
	}
	listings.Put(tx, id, rows)
}

// Log returns what a box has tried to reach.
func Log(v *state.View, row box.Box, since time.Time) protocol.EgressLog {
	policy, entries := PolicyOf(v, row.ID), []protocol.EgressEntry{}
	for _, decision := range decisions.Scan(v, row.ID+"/", "") {
		if isSince(decision, since) {
			entries = append(entries, protocol.EgressEntry{EgressDecision: decision, Remedy: remedy(row, policy, decision.EgressVerdict)})
		}
	}
	slices.SortStableFunc(entries, func(a, b protocol.EgressEntry) int { return a.LastAt.Compare(b.LastAt) })
	return protocol.EgressLog{Entries: entries}
}

func isSince(decision events.EgressDecision, since time.Time) bool {
	return !decision.LastAt.Before(since.Truncate(time.Millisecond))
}

// byRules reports whether other rules could have changed the verdict.
func byRules(verdict events.EgressVerdict) bool {
	return IsName(verdict.Host) && (verdict.Allowed || verdict.Reason == "")
}

func remedy(row box.Box, policy Policy, verdict events.EgressVerdict) string {
	host := pattern{verdict.Host, verdict.Port}.String()
	switch {
	case verdict.Allowed || !byRules(verdict) || policy.Judge(verdict.Host, verdict.Port).Allowed:
		return ""
	case row.Leaving():
		return "berth run --allow " + host + " ..."
	}
	return "berth egress allow " + cmp.Or(row.Spec.Name, row.ID) + " " + host
}
