package e2bapi

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const (
	allTraffic = "0.0.0.0/0"
	anyHost    = "*"
)

type headerRule struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform,omitzero"`
}

// outbound is the part of a sandbox's network that can be changed.
type outbound struct {
	AllowOut    []string                `json:"allowOut,omitempty"`
	DenyOut     []string                `json:"denyOut,omitempty"`
	Rules       map[string][]headerRule `json:"rules,omitempty"`
	EgressProxy any                     `json:"egressProxy,omitzero"`
}

type network struct {
	outbound
	AllowPublicTraffic *bool  `json:"allowPublicTraffic"`
	MaskRequestHost    string `json:"maskRequestHost,omitzero"`
	HTTPSPorts         []int  `json:"httpsPorts,omitempty"`
}

func (n network) checkInbound() error {
	if n.MaskRequestHost != "" {
		return notOffered("network.maskRequestHost", "let the program in the sandbox take the name that getHost gives")
	} else if len(n.HTTPSPorts) > 0 {
		return notOffered("network.httpsPorts", "serve plain HTTP in the sandbox; berth's own port has the TLS")
	}
	return nil
}

// translate returns an allow-list and headers. Berth's rules name hosts, so the only range that they can mean is all.
func (o outbound) translate(internet *bool) (allow []string, headers protocol.Headers, _ error) {
	if o.EgressProxy != nil {
		return nil, nil, notOffered("egressProxy", "allow the proxy's host, and set HTTPS_PROXY in the sandbox")
	}
	shut := isOff(internet) || slices.Contains(o.DenyOut, allTraffic)
	for _, denied := range o.DenyOut {
		_, notRange := netip.ParsePrefix(denied)
		_, notAddress := netip.ParseAddr(denied)
		if !shut || notRange != nil && notAddress != nil {
			return nil, nil, protocol.Invalid("denyOut", "deny "+allTraffic+", and name hosts in allowOut; private ranges are always closed",
				"has %.80q, and berth cannot deny only some addresses or hosts", denied)
		}
	}
	for _, host := range o.AllowOut {
		if host == allTraffic {
			host = anyHost
		} else if !shut {
			return nil, nil, protocol.Invalid("allowOut", "add "+allTraffic+" to denyOut", "limits nothing while all else is allowed too")
		}
		allow = append(allow, host)
	}
	if !shut {
		allow = []string{anyHost}
	}
	headers = protocol.Headers{}
	for _, host := range slices.Sorted(maps.Keys(o.Rules)) {
		name := strings.ToLower(host)
		for _, rule := range o.Rules[host] {
			if headers[name] == nil && len(rule.Transform.Headers) > 0 {
				headers[name] = map[string]string{}
			}
			maps.Copy(headers[name], rule.Transform.Headers)
		}
	}
	return allow, headers, nil
}

// networkOf describes the rules that hold now, and no header.
func networkOf(box protocol.Box, rules []protocol.EgressRule) (n network, internet bool) {
	n.AllowPublicTraffic, n.Rules = new(box.AllPorts == events.AudiencePublic), map[string][]headerRule{}
	for _, host := range box.HeaderHosts {
		n.Rules[host] = []headerRule{{}}
	}
	for _, rule := range rules {
		switch {
		case rule.Host == anyHost:
			internet = rule.Allow
		case rule.Allow:
			n.AllowOut = append(n.AllowOut, rule.Host)
		default:
			n.DenyOut = append(n.DenyOut, rule.Host)
		}
	}
	if !internet {
		n.DenyOut = append(n.DenyOut, allTraffic)
	}
	return n, internet
}

func (d *door) updateNetwork(ctx context.Context, c call) error {
	var r struct {
		outbound
		AllowInternetAccess *bool `json:"allow_internet_access"`
	}
	box, err := d.readFor(ctx, c, &r)
	if err != nil {
		return err
	}
	replace := protocol.ReplaceEgressRequest{Box: box.ID}
	if replace.Allow, replace.Headers, err = r.translate(r.AllowInternetAccess); err == nil {
		_, err = d.service.ReplaceEgress(ctx, c.caller, replace)
	}
	return c.done(err)
}
