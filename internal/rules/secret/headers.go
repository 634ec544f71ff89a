package secret

import (
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const maxHeaders = 16 // for one host

// framing has the headers that say where a request goes or ends, or that berth sets.
var framing = []string{"host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "trailer", "keep-alive", "accept-encoding"}

// CheckHeaders refuses headers that cannot be added to a box's requests, and returns their hosts. It quotes no value.
func CheckHeaders(headers protocol.Headers) (hosts []string, _ error) {
	size := 0
	for _, host := range slices.Sorted(maps.Keys(headers)) {
		if !isHostName(host) {
			return nil, invalid("give one host's name in lower case, such as api.example.com", "headers cannot be bound to %.100q", host)
		}
		for name, value := range headers[host] {
			size += len(name) + len(value)
			if name = strings.ToLower(name); name == "" || strings.Trim(name, lower+digits+"-_.") != "" || slices.Contains(framing, name) {
				return nil, invalid("use letters, digits and hyphens, and none of "+strings.Join(framing, ", "), "a header for %s has a name that cannot be set", host)
			}
			if strings.ContainsFunc(value, isUnfitForHeader) {
				return nil, invalid("copy it again, without that", "a header for %s has a control character", host)
			}
		}
		if hosts = append(hosts, host); len(hosts) > maxHosts || len(headers[host]) > maxHeaders || size > MaxValue {
			return nil, protocol.Errorf(protocol.CodeRequestTooLarge, "set fewer", "a box may have %d headers for each of %d hosts, and %d KiB of them", maxHeaders, maxHosts, MaxValue>>10)
		}
	}
	return hosts, nil
}

func ofHeaders(headers *events.Headers) []Secret {
	if headers == nil || headers.Values == nil {
		return nil
	}
	secret := Secret{SecretSet: events.SecretSet{Name: "headers", Value: *headers.Values}, IsHeaders: true}
	for _, host := range headers.Hosts {
		secret.Hosts = append(secret.Hosts, events.Binding{Host: host, Port: httpsPort})
	}
	return []Secret{secret}
}

func isUnfitForHeader(c rune) bool { return c < ' ' && c != '\t' || c == 0x7f }
