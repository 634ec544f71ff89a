package events

import "encoding/json"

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
