// Package firewall works out the rules that wall a Windows guest off from local networks.
package firewall

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
)

var privateRanges = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "224.0.0.0/4"}

func isIPv4(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Is4()
}

func isPrivate(text string) bool {
	ip, _ := netip.ParseAddr(text)
	return slices.ContainsFunc(privateRanges, func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(ip) })
}

func number(ip netip.Addr) int64 { return int64(binary.BigEndian.Uint32(ip.AsSlice())) }

func address(n int64) string {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n)))).String()
}

// subtract returns what is left of the ranges without those addresses, as netsh writes ranges.
func subtract(cidrs, ips []string) []string {
	var holes []int64
	for _, ip := range onlyIPv4(ips) {
		holes = append(holes, number(netip.MustParseAddr(ip)))
	}
	slices.Sort(holes)
	left := []string{}
	keep := func(first, last int64) {
		if first == last {
			left = append(left, address(first))
		} else if first < last {
			left = append(left, address(first)+"-"+address(last))
		}
	}
	for _, cidr := range cidrs {
		prefix := netip.MustParsePrefix(cidr).Masked()
		first := number(prefix.Addr())
		last := first + 1<<(32-prefix.Bits()) - 1
		for _, hole := range holes {
			if hole >= first && hole <= last {
				keep(first, hole-1)
				first = hole + 1
			}
		}
		keep(first, last)
	}
	return left
}

func onlyIPv4(texts []string) []string {
	return slices.DeleteFunc(append([]string{}, texts...), func(text string) bool { return !isIPv4(text) })
}

// Gateways returns those of the default routes in the output of `route print`.
func Gateways(routes string) []string {
	var found []string
	for line := range strings.Lines(routes) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] == "0.0.0.0" && fields[1] == "0.0.0.0" {
			found = append(found, fields[2])
		}
	}
	return onlyIPv4(found)
}

// Resolvers returns the IPv4 addresses in a list of DNS servers, which may have ports.
func Resolvers(servers []string) []string {
	var found []string
	for _, server := range servers {
		host, _, _ := strings.Cut(server, ":")
		found = append(found, host)
	}
	return onlyIPv4(found)
}

// ResolversIn returns those in the output of an English `ipconfig /all`.
func ResolversIn(text string) []string {
	var found []string
	listing := false
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(strings.ToLower(line), "dns servers") {
			_, line, _ = strings.Cut(line, ":")
			listing = true
		} else if _, err := netip.ParseAddr(line); err != nil {
			listing = false
		}
		if listing {
			found = append(found, strings.TrimSpace(line))
		}
	}
	return onlyIPv4(found)
}

// Commands returns the arguments of each run of netsh. The exempt addresses stay open for DNS and DHCP alone. They are
// cut out of the blocked ranges, because in Windows a rule that blocks beats any that allows.
func Commands(exempt []string) (commands [][]string) {
	var open []string
	for _, ip := range exempt {
		if isPrivate(ip) && !slices.Contains(open, ip) {
			open = append(open, ip)
		}
	}
	gateways := "remoteip=" + strings.Join(open, ",")
	var additions [][]string
	for _, rule := range []struct {
		name    string
		applies bool
		matches []string
	}{
		{"Block-Private", true, []string{"protocol=any", "remoteip=" + strings.Join(subtract(privateRanges, open), ",")}},
		{"Block-IPv6-Local", true, []string{"protocol=any", "remoteip=fc00::/7,fe80::/10,ff00::/8"}},
		{"Block-SMB", true, []string{"protocol=tcp", "remoteport=135,139,445"}},
		{"Gateway-TCP", open != nil, []string{"protocol=tcp", gateways, "remoteport=1-52,54-65535"}},
		{"Gateway-UDP", open != nil, []string{"protocol=udp", gateways, "remoteport=1-52,54-66,69-65535"}},
	} {
		name := "name=Berth-" + rule.name
		commands = append(commands, []string{"advfirewall", "firewall", "delete", "rule", name})
		if rule.applies {
			additions = append(additions, append([]string{"advfirewall", "firewall", "add", "rule", name, "dir=out", "action=block", "enable=yes", "profile=any"}, rule.matches...))
		}
	}
	return append(append(commands, []string{"advfirewall", "set", "allprofiles", "state", "on"}), additions...)
}

// MayFail reports whether a command only deletes a rule, which netsh refuses when there is none.
func MayFail(command []string) bool { return command[2] == "delete" }
