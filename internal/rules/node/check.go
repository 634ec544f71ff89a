package node

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const maxLabels, maxText = 32, 300

func isPlain(text string) bool {
	return len(text) <= maxText && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// CheckLabels refuses what a node cannot be labelled with.
func CheckLabels(labels map[string]string) error {
	for key, value := range labels {
		if len(labels) > maxLabels || key == "" || strings.Contains(key, "=") || !isPlain(key+value) {
			return protocol.Errorf(protocol.CodeInvalidRequest, "give labels such as zone=b",
				"a node may have %d labels, each with a key, of %d bytes in all and with no control character", maxLabels, maxText)
		}
	}
	return nil
}

// CheckDescribed bounds what a node says of itself.
func CheckDescribed(d events.NodeDescribed) error {
	if !isPlain(d.Version) || !isPlain(d.Address) || !isPlain(d.Route) {
		return protocol.Errorf(protocol.CodeInvalidRequest, "run a release of berth on it", "the node's version or address is malformed")
	}
	return CheckLabels(d.Labels)
}
