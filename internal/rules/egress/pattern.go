package egress

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const (
	anyHost        = "*"
	maxNameLength  = 253
	maxLabelLength = 63
	forms          = "write HOST, *.DOMAIN or *, each with or without :PORT; or one of `berth egress sets`"
)

// pattern is a name, "*." and a domain, or "*". Port 0 stands for all.
type pattern struct {
	host string
	port uint16
}

// IsName reports whether text is a host name in lower case. No such name means anything to a shell or a terminal.
func IsName(text string) bool {
	var last string
	for last = range strings.SplitSeq(text, ".") {
		if last == "" || len(last) > maxLabelLength || last[0] == '-' || strings.Trim(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(text) <= maxNameLength && strings.Trim(last, "0123456789") != ""
}

// Canonical spells a name as rules do: in ASCII's lower case, and without a final dot.
func Canonical(name string) string {
	lower := []byte(strings.TrimSuffix(name, "."))
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// normalize returns the one spelling of a rule, or says what is wrong with it.
func normalize(rule string) (string, error) {
	refuse := func(remedy, why string) (string, error) {
		return "", protocol.Errorf(protocol.CodeInvalidRequest, remedy, "the network rule %.80q %s", rule, why)
	}
	text := strings.TrimSpace(rule)
	host, port, hasPort := strings.Cut(text, ":")
	host = Canonical(host)
	number, portErr := strconv.ParseUint(port, 10, 16)
	switch {
	case membersOf(Canonical(text)) != nil:
		return Canonical(text), nil
	case host+":" == setPrefix && hasPort:
		return refuse("`berth egress sets` lists them", "names no known set")
	case isAddress(text) || isAddress(host):
		return refuse("allow the host by its name; the operator can give an address one, with `berth serve --host-alias`", "is an address, and rules name hosts")
	case strings.Contains(text, "/"):
		return refuse(forms, "has a scheme or a path")
	case hasPort && (portErr != nil || number == 0):
		return refuse(forms, "has a port that is not from 1 to 65535")
	case host == anyHost && strings.HasPrefix(text, "*."):
		return refuse(forms, "has no domain after its *.")
	case host != anyHost && strings.Contains(strings.TrimPrefix(host, "*."), "*"):
		return refuse(forms, "has a * that is not its whole first label")
	case host != anyHost && !IsName(strings.TrimPrefix(host, "*.")):
		return refuse(forms, "is no host name: that has up to 253 ASCII letters, digits, dots, hyphens and underscores")
	}
	return pattern{host, uint16(number)}.String(), nil
}

func normalizeAll(list []string) ([]string, error) {
	if len(list) > maxRules {
		return nil, protocol.Errorf(protocol.CodeRequestTooLarge, "cover several hosts with a wildcard or a set", "a box may have %d network rules, not %d", maxRules, len(list))
	}
	normal := make([]string, len(list))
	for i, rule := range list {
		var err error
		if normal[i], err = normalize(rule); err != nil {
			return nil, err
		}
	}
	return normal, nil
}

func isAddress(text string) bool {
	text, _, _ = strings.Cut(text, "/")
	_, bare := netip.ParseAddr(strings.Trim(text, "[]"))
	_, withPort := netip.ParseAddrPort(text)
	return bare == nil || withPort == nil
}

// patternsOf takes a normalized rule apart.
func patternsOf(rule string) (patterns []pattern) {
	if strings.HasPrefix(rule, setPrefix) {
		for _, host := range membersOf(rule) {
			patterns = append(patterns, pattern{host: host})
		}
		return patterns
	}
	host, port, _ := strings.Cut(rule, ":")
	number, _ := strconv.ParseUint(port, 10, 16)
	return []pattern{{host, uint16(number)}}
}

func (p pattern) String() string {
	if p.port == 0 {
		return p.host
	}
	return p.host + ":" + strconv.Itoa(int(p.port))
}

// covers reports whether p matches all that other does.
func (p pattern) covers(other pattern) bool {
	suffix, wild := strings.CutPrefix(p.host, anyHost)
	return (p.port == 0 || p.port == other.port) && (p.host == other.host || wild && strings.HasSuffix(other.host, suffix))
}
