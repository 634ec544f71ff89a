package box

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// ownFamilies start the types of berth's own events, today's and those to come.
var ownFamilies = []string{
	"action", "audit", "berth", "box", "cleanup", "conversation", "device", "draft", "egress", "environment", "exec", "hold", "log", "node",
	"pairing", "port", "retention", "run", "secret", "snapshot", "spec", "terminal", "token", "transfer", "upload", "workflow",
}

// Publish stores an event from outside. Its data has been checked.
type Publish protocol.PublishRequest

// Decide implements rules.Command.
func (c Publish) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if err := checkEventType("the type", c.Type); err != nil {
		return rules.Decision{}, err
	}
	var box Box
	if c.Box != "" {
		var err error
		if box, err = Resolve(v, c.Box); err != nil {
			return rules.Decision{}, err
		}
	}
	subject := events.PublishedPrefix + cmp.Or(box.ID, "all")
	return rules.Decision{
		Events: []rules.Draft{{Subject: subject, Box: box.ID, Payload: &events.Published{Type: c.Type, Data: c.Data}}},
		Answer: func(v *state.View) any {
			position, _ := lastPublished.Get(v, "")
			return protocol.Published{Position: position}
		},
	}, nil
}

var lastPublished = state.NewTable[uint64]("published")

func checkEventType(field, name string) error {
	if name == "" || len(name) > maxTypeLength || !plain(name, "_.-:") || strings.Contains(name+".", "..") {
		return invalid(field, "use a name such as turn-end or myhost:build-done", "%.140q is not the name of an event: 1 to %d letters, digits, '_', '.', '-' or ':'", name, maxTypeLength)
	}
	if family, _, _ := strings.Cut(name, "."); slices.Contains(ownFamilies, strings.ToLower(family)) {
		return invalid(field, "start it with a name of your own, such as myhost:", "%q is kept for berth's own events", name)
	}
	return nil
}
