package firewall

import (
	"testing"

	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

func TestVectorsFirewall(t *testing.T) {
	type input struct {
		Op, IP, Text                string
		CIDRs, IPs, Servers, Exempt []string
	}
	type answer struct {
		IPv4, Private bool
		Ranges, IPs   []string
		Commands      [][]string
	}
	vectors.Run(t, "firewall", func(t *testing.T, in input, wanted answer) {
		var got answer
		switch in.Op {
		case "classify":
			got.IPv4, got.Private = isIPv4(in.IP), isPrivate(in.IP)
		case "subtract":
			got.Ranges = subtract(in.CIDRs, in.IPs)
		case "gateways":
			got.IPs = Gateways(in.Text)
		case "dnsList":
			got.IPs = Resolvers(in.Servers)
		case "dnsText":
			got.IPs = ResolversIn(in.Text)
		case "netsh":
			got.Commands = Commands(in.Exempt)
		default:
			t.Fatalf("no such op: %q", in.Op)
		}
		want.Equal(t, got, wanted)
	})
}
