package egress

import (
	"math"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const maxRules = 256

// Rule is one of a box's. Its Host is normalized.
type Rule struct {
	events.EgressRuleSet
	Actor  string    `json:"actor"`
	SetAt  time.Time `json:"setAt"`
	AtBoot bool      `json:"atBoot,omitzero"`
}

// Policy is a box's rules, oldest first. A denial beats every allowance but one that is later, and no wider than it is.
type Policy []Rule

// Allowing returns the policy of an allow-list, less what is malformed in it.
func Allowing(allow []string) (p Policy) {
	for _, text := range allow {
		if host, err := normalize(text); err == nil {
			p = p.with(Rule{EgressRuleSet: events.EgressRuleSet{Host: host, Allow: true}, AtBoot: true})
		}
	}
	return p
}

// Permits reports whether an allow-list lets a box connect to a port of a host.
func Permits(allow []string, host string, port int) bool {
	host = Canonical(host)
	return IsName(host) && port > 0 && port <= math.MaxUint16 && Allowing(allow).Judge(host, uint16(port)).Allowed
}

// Judge decides on a connection to a name, or with port 0 on its look-up, which is allowed if any port is.
func (p Policy) Judge(host string, port uint16) events.EgressVerdict {
	type match struct {
		pattern
		rule string
	}
	verdict := events.EgressVerdict{Host: host, Port: port}
	var allowances []match // that no later denial has overruled
	var denials []match
	for _, rule := range p {
		for _, one := range patternsOf(rule.Host) {
			asked := pattern{host, port}
			if port == 0 {
				asked.port = one.port
			}
			switch {
			case !one.covers(asked):
			case !rule.Allow:
				denials = append(denials, match{one, rule.Host})
				allowances = slices.DeleteFunc(allowances, func(a match) bool { return port != 0 || one.covers(pattern{host, a.port}) })
			case !slices.ContainsFunc(denials, func(d match) bool { return d.covers(asked) && !d.covers(one) }):
				allowances = append(allowances, match{one, rule.Host})
			}
		}
	}
	if len(allowances) > 0 {
		verdict.Allowed, verdict.Rule = true, allowances[len(allowances)-1].rule
	} else if len(denials) > 0 {
		verdict.Rule = denials[len(denials)-1].rule
	}
	return verdict
}

// AllowsAny reports whether any of the rules is an allowance.
func (p Policy) AllowsAny() bool {
	return slices.ContainsFunc(p, func(rule Rule) bool { return rule.Allow })
}

func (r Rule) expires() bool { return !r.ExpiresAt.IsZero() }

// with keeps a lasting rule for the same host beneath one that expires, so that it holds again afterwards.
func (p Policy) with(rule Rule) Policy {
	return append(p.without(rule.Host, rule.expires()), rule)
}

func (p Policy) without(host string, onlyExpiring bool) Policy {
	return slices.DeleteFunc(slices.Clone(p), func(rule Rule) bool { return rule.Host == host && (rule.expires() || !onlyExpiring) })
}

// Describe returns the rules as callers see them.
func (p Policy) Describe() protocol.EgressRules {
	described := make([]protocol.EgressRule, len(p))
	for i, rule := range p {
		described[i] = protocol.EgressRule{Host: rule.Host, Allow: rule.Allow, Actor: rule.Actor, SetAt: rule.SetAt}
		if rule.expires() {
			described[i].ExpiresAt = &rule.ExpiresAt
		}
	}
	return protocol.EgressRules{Rules: described}
}
