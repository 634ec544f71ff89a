package egress

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestARuleHasOneSpelling(t *testing.T) {
	for given, wanted := range map[string]string{
		"API.Test.": "api.test", "a.test.:0443": "a.test:443", "*": "*", "*:22": "*:22", "*.A_b.test": "*.a_b.test", "SET:npm": "set:npm", "db": "db",
	} {
		got, err := normalize(given)
		want.NoError(t, err)
		want.Equal(t, got, wanted)
	}
}

func TestAMalformedRuleIsRefusedWithItsReason(t *testing.T) {
	for reason, malformed := range map[string][]string{
		"is an address":     {"192.0.2.1", "192.0.2.1:80", "192.0.2.0/24", "2001:db8::1", "[2001:db8::1]:443"},
		"scheme or a path":  {"https://a.test", "a.test/path"},
		"port":              {"a.test:", "a.test:0", "a.test:65536", "a.test:http", "a.test:1:2", "a.test:+1"},
		"whole first label": {"a.*.test", "*a.test", "*.*.test", "**"},
		"no domain after":   {"*.", "*.:443"},
		"no known set":      {"set:nope", "set:npm:443"},
		"no host name":      {"", ".", "a..test", "-a.test", "bücher.test", "a b", "a.test\x1b", "1.2.3", "\u212a.test", strings.Repeat("a", 64), strings.Repeat("a.", 127) + "a"},
	} {
		for _, rule := range malformed {
			_, err := normalize(rule)
			want.Contains(t, want.Code(t, err, protocol.CodeInvalidRequest).Message, reason)
		}
	}
}

func TestEverySetHoldsOnlyRules(t *testing.T) {
	for _, set := range Sets().Sets {
		normal, err := normalizeAll(set.Hosts)
		want.NoError(t, err)
		want.Equal(t, normal, set.Hosts)
	}
}

func TestWhichRuleDecides(t *testing.T) {
	for _, c := range []struct{ rules, asked, decides string }{
		{"", "a.test:80", "-"},
		{"+a.test", "a.test:80", "+a.test"},
		{"+a.test", "x.a.test:80", "-"},
		{"+a.test:443", "a.test:80", "-"},
		{"+a.test:443", "a.test", "+a.test:443"},
		{"+*.a.test", "y.x.a.test:80", "+*.a.test"},
		{"+*.a.test", "a.test:80", "-"},
		{"+*.a.test", "xa.test:80", "-"},
		{"+*:443", "a.test", "+*:443"},
		{"+set:pypi", "pypi.org:443", "+set:pypi"},
		{"+* -a.test", "a.test:80", "-a.test"},
		{"-a.test +*", "a.test", "-a.test"},
		{"+a.test:443 -a.test", "a.test:443", "-a.test"},
		{"+a.test:443 -a.test:443", "a.test", "-a.test:443"},
		{"+a.test -a.test:22", "a.test", "+a.test"},
		{"-a.test:22 +a.test", "a.test:22", "-a.test:22"},
		{"+a.test -*", "a.test:80", "-*"},
		{"-* +a.test", "a.test:80", "+a.test"},
		{"-a.test +a.test:443", "a.test", "+a.test:443"},
		{"-a.test -* +*.test", "a.test:80", "-*"},
		{"-pypi.org +set:pypi", "pypi.org:443", "-pypi.org"},
		{"-set:pypi +pypi.org", "pypi.org:443", "+pypi.org"},
	} {
		var policy Policy
		for rule := range strings.FieldsSeq(c.rules) {
			policy = policy.with(Rule{EgressRuleSet: events.EgressRuleSet{Host: rule[1:], Allow: rule[0] == '+'}})
		}
		asked := patternsOf(c.asked)[0]
		wanted := events.EgressVerdict{Host: asked.host, Port: asked.port, Allowed: c.decides[0] == '+', Rule: c.decides[1:]}
		if got := policy.Judge(asked.host, asked.port); got != wanted {
			t.Errorf("%s under %q: got %+v, wanted %s", c.asked, c.rules, got, c.decides)
		}
	}
}

func TestPermits(t *testing.T) {
	list := []string{"not a rule", "Registry.Test:443"}
	want.Equal(t, []bool{Permits(list, "REGISTRY.test.", 443), Permits(list, "registry.test", 80), Permits(list, "registry.test", 0), Permits([]string{"*"}, "192.0.2.1", 80)},
		[]bool{true, false, false, false})
}

func FuzzRules(f *testing.F) {
	for _, seed := range []string{"a.test", "*.a.test:443", "*", "set:go", "[::1]:80", "A.Test.:01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rule string) {
		normal, err := normalize(rule)
		if err != nil {
			want.Code(t, err, protocol.CodeInvalidRequest)
			return
		}
		again, err := normalize(normal)
		want.NoError(t, err)
		want.Equal(t, again, normal)
		first := patternsOf(normal)[0]
		_, err = netip.ParseAddr(first.host)
		if err == nil || !Allowing([]string{rule}).Judge(strings.Replace(first.host, "*", "x", 1), max(first.port, 1)).Allowed {
			t.Fatalf("%q, read as %q, is an address or does not match itself", rule, normal)
		}
	})
}
