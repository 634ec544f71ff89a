package egress

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// changes is one of a backtest's lists, while it grows.
type changes map[pattern]*change

type change struct {
	protocol.BacktestChange
	lastBox string
}

// Backtest judges recorded decisions again, by another allow-list. r.Box is an id that the actor may see, or empty.
func Backtest(v *state.View, actor string, r protocol.BacktestRequest) (result protocol.Backtest, err error) {
	if _, err := normalizeAll(r.Allow); err != nil {
		return result, err
	}
	proposed, who, blocked, allowed := Allowing(r.Allow), access.Of(v, actor), changes{}, changes{}
	var row box.Box
	for key, decision := range decisions.Scan(v, r.Box, "") {
		if id, _, _ := strings.Cut(key, "/"); id != row.ID {
			row, _ = box.Boxes.Get(v, id)
		}
		if !row.Allows(who, box.MayShow) || !isSince(decision, r.Since) {
			continue
		}
		then, listed := proposed.Judge(decision.Host, decision.Port), true
		switch {
		case decision.Host == "":
			listed = false
		case !byRules(decision.EgressVerdict) || then.Allowed == decision.Allowed:
			result.Unchanged += decision.Count
		case then.Allowed:
			listed = allowed.add(row.ID, decision, then.Rule)
		default:
			listed = blocked.add(row.ID, decision, decision.Rule)
		}
		if !listed {
			result.Unlisted += decision.Count
		}
	}
	result.Blocked, result.NewlyAllowed = blocked.sorted(), allowed.sorted()
	return result, nil
}

// add reports false if the list is full. The decisions of one box come together.
func (all changes) add(id string, decision events.EgressDecision, rule string) bool {
	key := pattern{decision.Host, decision.Port}
	if all[key] == nil {
		if len(all) == maxListed {
			return false
		}
		all[key] = &change{BacktestChange: protocol.BacktestChange{Host: key.host, Port: key.port, Rule: rule}}
	}
	c := all[key]
	if c.lastBox != id {
		c.Boxes, c.lastBox = c.Boxes+1, id
	}
	c.Count, c.LastAt = c.Count+decision.Count, slices.MaxFunc([]time.Time{c.LastAt, decision.LastAt}, time.Time.Compare)
	return true
}

func (all changes) sorted() []protocol.BacktestChange {
	list := make([]protocol.BacktestChange, 0, len(all))
	for _, c := range all {
		list = append(list, c.BacktestChange)
	}
	slices.SortFunc(list, func(a, b protocol.BacktestChange) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
	})
	return list
}
