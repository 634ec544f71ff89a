package egress

import (
	"cmp"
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
	var bearing []parsedRule
	ports := []uint16{port}
	for _, rule := range p {
		patterns := patternsOf(rule.Host)
		if i := slices.IndexFunc(patterns, func(one pattern) bool { return one.covers(pattern{host, one.port}) }); i >= 0 {
			bearing = append(bearing, parsedRule{rule.Host, rule.Allow, patterns})
			if port == 0 && patterns[i].port != 0 {
				ports = append(ports, patterns[i].port)
			}
		}
	}
	verdict := events.EgressVerdict{Host: host, Port: port}
	for _, port := range ports {
		rule, allowed := deciding(bearing, pattern{host, port})
		if verdict.Rule, verdict.Allowed = cmp.Or(rule, verdict.Rule), allowed; allowed {
			break
		}
	}
	return verdict
}

type parsedRule struct {
	text     string
	allow    bool
	patterns []pattern
}

func (r parsedRule) covers(other pattern) bool {
	return slices.ContainsFunc(r.patterns, func(one pattern) bool { return one.covers(other) })
}

func (r parsedRule) reachesBeyond(other parsedRule) bool {
	return slices.ContainsFunc(r.patterns, func(one pattern) bool { return !other.covers(one) })
}

func deciding(all []parsedRule, asked pattern) (text string, allowed bool) {
	var denials []parsedRule
	for _, rule := range all {
		switch {
		case !rule.covers(asked):
		case !rule.allow:
			denials, text, allowed = append(denials, rule), rule.text, false
		case !slices.ContainsFunc(denials, rule.reachesBeyond):
			text, allowed = rule.text, true
		}
	}
	return text, allowed
}

// AllowsAny reports whether any of the rules is an allowance.
func (p Policy) AllowsAny() bool {
	return slices.ContainsFunc(p, func(rule Rule) bool { return rule.Allow })
}

// AsList spells the rules out as hosts, which it can if all are lasting allowances.
func (p Policy) AsList() (hosts []string, can bool) {
	for _, rule := range p {
		if !rule.Allow || rule.expires() {
			return nil, false
		}
		for _, one := range patternsOf(rule.Host) {
			hosts = append(hosts, one.String())
		}
	}
	return hosts, true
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
