package box

import (
	"cmp"
	"hash/fnv"
	"strings"
	"unicode"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const maxOriginLength = 256

// origin remembers an event that its publisher named.
type origin struct {
	Position uint64 `json:"p"`
	Box      string `json:"b,omitzero"`
	Content  uint64 `json:"c"`
}

var (
	origins       = state.NewIndex[origin]("origin")
	lastPublished = state.NewTable[uint64]("published")
)

func originKey(actor string, o events.Origin) string {
	return actor + "\x00" + o.Source + "\x00" + o.ID
}

// contentOf only has to tell a publisher's own mistake from a repeat.
func contentOf(eventType string, data []byte) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(eventType + "\x00"))
	sum.Write(data)
	return sum.Sum64()
}

func checkPublish(r Publish) error {
	switch {
	case len(r.ID) > maxOriginLength || len(r.Source) > maxOriginLength:
		return tooLarge("the event", "use a UUID", "may have an id and a source of %d bytes each", maxOriginLength)
	case strings.ContainsFunc(r.ID, unicode.IsControl) || strings.ContainsFunc(r.Source, unicode.IsControl):
		return invalid("the event", "use a UUID", "has a control character in its id or source")
	case r.Source != "" && r.ID == "":
		return invalid("the event", "give it an id too", "has a source and no id")
	}
	return checkEventType("the type", r.Type)
}

// Publish stores an event from outside. Its data has been checked, and is as it will be stored.
type Publish protocol.PublishRequest

// Decide implements rules.Command.
func (c Publish) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if role := access.Of(v, call.Actor).Role; role == "" || role == events.RoleAuditor {
		return rules.Decision{}, protocol.Errorf(protocol.CodeForbidden, "use the token of a publisher", "%s may not publish", call.Actor)
	}
	if err := checkPublish(c); err != nil {
		return rules.Decision{}, err
	}
	published := &events.Published{Type: c.Type, Data: c.Data}
	if c.ID != "" {
		published.Origin = &events.Origin{ID: c.ID, Source: c.Source}
		if first, repeated := origins.Get(v, originKey(call.Actor, *published.Origin)); repeated {
			return c.repeat(v, first)
		}
	}
	var id string
	if c.Box != "" {
		box, err := Reach(v, call.Actor, c.Box, MayPublish)
		if who := access.Of(v, call.Actor); err == nil && who.Role == events.RoleMember && c.Type == box.Spec.DestroyOn {
			err = box.require(who, MayRemove)
		}
		if err != nil {
			return rules.Decision{}, err
		}
		id = box.ID
	}
	return rules.Decision{
		Events: []rules.NewEvent{{Subject: events.PublishedPrefix + cmp.Or(id, "all"), Box: id, Payload: published}},
		Answer: func(v *state.View) any {
			position, _ := lastPublished.Get(v, "")
			return protocol.Published{Position: position}
		},
	}, nil
}

// repeat does not resolve the box anew, since its name may have moved on.
func (c Publish) repeat(v *state.View, first origin) (rules.Decision, error) {
	sameBox := c.Box == first.Box
	if !sameBox && c.Box != "" {
		box, _ := Boxes.Get(v, first.Box)
		sameBox = c.Box == box.Spec.Name || strings.HasPrefix(box.ID, c.Box)
	}
	if !sameBox || first.Content != contentOf(c.Type, c.Data) {
		return rules.Decision{}, protocol.Errorf(protocol.CodeEventIDReused, "give each event an id of its own, such as a UUID",
			"the id %q belongs to event %d, which has another type, box or data", c.ID, first.Position)
	}
	return rules.Decision{Answer: func(*state.View) any { return protocol.Published{Position: first.Position, Duplicate: true} }}, nil
}

func evolvePublished(tx *state.Tx, fact rules.Fact) {
	lastPublished.Put(tx, "", fact.Position)
	if fact.Origin != nil {
		origins.Put(tx, originKey(fact.Actor, *fact.Origin), origin{fact.Position, fact.Box, contentOf(fact.Type, fact.Data)})
	}
}

func checkEventType(field, name string) error {
	if name == "" || len(name) > maxTypeLength || !plain(name, "_.-:") || strings.Contains("."+name+".", "..") {
		return invalid(field, "use a name such as turn-end or myhost:build-done", "%.140q is not the name of an event: 1 to %d letters, digits, '_', '.', '-' or ':'", name, maxTypeLength)
	}
	if events.IsReserved(name) {
		return invalid(field, "start it with a name of your own, such as myhost:", "%q is kept for berth's own events", name)
	}
	return nil
}
