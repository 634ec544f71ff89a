package events

import (
	"encoding/json"
	"slices"
	"strings"
)

// PublishedPrefix starts the subject of each event from outside. The rest is a box's id, or "all".
const PublishedPrefix = "published/"

// Published is the Payload of an event from outside, whose type and data are its publisher's.
type Published struct {
	Type   string
	Data   json.RawMessage
	Origin *Origin
}

// Origin is how a publisher names an event. One actor's event with the same id and source is stored only once.
type Origin struct {
	ID     string `json:"id"`
	Source string `json:"source,omitempty"`
}

// EventType returns p.Type.
func (p *Published) EventType() string { return p.Type }

// MarshalJSON returns p.Data, or an empty object.
func (p *Published) MarshalJSON() ([]byte, error) {
	if len(p.Data) == 0 {
		return []byte("{}"), nil
	}
	return p.Data, nil
}

// ownFamilies start the types of berth's own events, today's and those to come.
var ownFamilies = []string{
	"action", "audit", "berth", "box", "cleanup", "conversation", "device", "draft", "egress", "environment", "exec", "hold", "log", "mcp",
	"node", "pairing", "port", "retention", "run", "secret", "snapshot", "spec", "terminal", "token", "transfer", "upload", "workflow",
}

// IsReserved reports whether a type of event is kept for berth's own, and so cannot be published.
func IsReserved(eventType string) bool {
	family, _, _ := strings.Cut(eventType, ".")
	return slices.Contains(ownFamilies, strings.ToLower(family))
}
