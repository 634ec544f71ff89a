package egress

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const longestRule = 365 * 24 * time.Hour

// Allow lets a box reach some hosts.
type Allow protocol.EgressRuleRequest

// Decide implements rules.Command.
func (c Allow) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	return setRules(v, call, protocol.EgressRuleRequest(c), true)
}

// Deny keeps a box from some hosts.
type Deny protocol.EgressRuleRequest

// Essential implements rules.Essential: a download may be what fills the disk.
func (Deny) Essential() {}

// Decide implements rules.Command.
func (c Deny) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	return setRules(v, call, protocol.EgressRuleRequest(c), false)
}

func setRules(v *state.View, call rules.Call, r protocol.EgressRuleRequest, allow bool) (rules.Decision, error) {
	id, hosts, err := reach(v, call.Actor, r.Box, r.Hosts)
	if err != nil {
		return rules.Decision{}, err
	}
	var expiresAt time.Time
	if r.ForMs < 0 || r.ForMs > longestRule.Milliseconds() {
		return rules.Decision{}, protocol.Errorf(protocol.CodeInvalidRequest, "leave the duration out for a rule that lasts", "a rule can be set for up to 365 days")
	} else if r.ForMs > 0 {
		expiresAt = call.Now.Add(rules.Millis(r.ForMs))
	}
	decision, policy := answerRules(id), PolicyOf(v, id)
	for _, host := range hosts {
		set := events.EgressRuleSet{Host: host, Allow: allow, ExpiresAt: expiresAt}
		if len(policy) == 0 || policy[len(policy)-1].EgressRuleSet != set {
			policy, decision.Events = policy.with(Rule{EgressRuleSet: set}), append(decision.Events, about(id, &set))
		}
	}
	// A box that has all the rules it may can still be shut off.
	if shutsOff := !allow && slices.Equal(hosts, []string{anyHost}); len(policy) > max(maxRules, len(PolicyOf(v, id))) && !shutsOff {
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "remove some with `berth egress rm`, and cover several hosts with a wildcard",
			"a box may have %d network rules", maxRules)
	}
	return decision, nil
}

// Remove takes rules away.
type Remove protocol.RemoveEgressRequest

// Decide implements rules.Command.
func (c Remove) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	id, hosts, err := reach(v, call.Actor, c.Box, c.Hosts)
	if err != nil {
		return rules.Decision{}, err
	}
	decision, policy := answerRules(id), PolicyOf(v, id)
	for _, host := range hosts {
		// Someone who takes this for a denial must not think that it worked.
		if !slices.ContainsFunc(policy, func(rule Rule) bool { return rule.Host == host }) {
			return rules.Decision{}, protocol.Errorf(protocol.CodeInvalidRequest, "`berth egress ls` lists the rules, and `berth egress deny` shuts a host off",
				"the box has no rule for %s", host)
		}
		decision.Events = append(decision.Events, about(id, &events.EgressRuleRemoved{Host: host}))
	}
	return decision, nil
}

// Replace puts an allow-list in the place of all of a box's rules, and headers in the place of its own.
type Replace struct {
	Box     string
	Allow   []string
	Headers *events.Headers
}

// Essential implements rules.Essential, since it may be a denial.
func (Replace) Essential() {}

// Decide implements rules.Command.
func (c Replace) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, err := box.ReachLive(v, call.Actor, c.Box, box.MayEgress)
	hosts, malformed := normalizeAll(c.Allow)
	if err = cmp.Or(err, malformed, retention.CheckKeys(v, c.Headers.Values)); err != nil {
		return rules.Decision{}, err
	}
	decision, old := answerRules(row.ID), row.Spec.Headers
	if old == nil && c.Headers.Values != nil {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "boot a box with headers, which may be empty, or use a bound secret", "the box was booted without headers")
	} else if old != nil && (old.Values != nil || c.Headers.Values != nil) {
		decision.Events = []rules.NewEvent{{Subject: box.Subject(row.ID), Box: row.ID, Payload: &events.BoxHeadersSet{Headers: *c.Headers}}}
	}
	policy := PolicyOf(v, row.ID)
	for _, host := range hosts {
		decision.Events = append(decision.Events, about(row.ID, &events.EgressRuleSet{Host: host, Allow: true}))
		policy = policy.without(host, false)
	}
	for len(policy) > 0 {
		decision.Events = append(decision.Events, about(row.ID, &events.EgressRuleRemoved{Host: policy[0].Host}))
		policy = policy.without(policy[0].Host, false)
	}
	return decision, nil
}

func reach(v *state.View, actor, ref string, list []string) (id string, hosts []string, err error) {
	row, err := box.ReachLive(v, actor, ref, box.MayEgress)
	switch {
	case err != nil:
		return "", nil, err
	case len(list) == 0:
		return "", nil, protocol.Errorf(protocol.CodeInvalidRequest, forms, "the request names no host")
	}
	hosts, err = normalizeAll(list)
	return row.ID, hosts, err
}

func answerRules(id string) rules.Decision {
	return rules.Decision{Answer: func(v *state.View) any { return PolicyOf(v, id).Describe() }}
}
