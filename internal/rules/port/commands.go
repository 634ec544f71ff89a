package port

import (
	"cmp"
	"math"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

func checkNumber(port int) error {
	if port < 1 || port > math.MaxUint16 {
		return protocol.Errorf(protocol.CodeInvalidRequest, "give the port that the program in the box listens on", "a port must be from 1 to %d, not %d", math.MaxUint16, port)
	}
	return nil
}

// Vet implements rules.Guard.
func (Rules) Vet(_ *state.View, _ rules.Call, newEvent rules.NewEvent) (err error) {
	boot, ok := newEvent.Payload.(*events.BoxBootRequested)
	if !ok {
		return nil
	}
	if all := boot.AllPorts; all != "" && all != events.AudiencePublic && all != events.AudiencePrivate {
		return protocol.Invalid("allPorts", "leave it out to expose ports one by one", "must be public or private")
	}
	if len(boot.Ports) > maxPerBox {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "name only those that are visited", "a box may have %d exposed ports, not %d", maxPerBox, len(boot.Ports))
	}
	for _, port := range boot.Ports {
		err = cmp.Or(err, checkNumber(port))
	}
	return err
}

func (e exposed) describe(v *state.View, id string) protocol.Port {
	return protocol.Port{Box: id, Port: e.Port, Public: e.Public, Tokens: len(tokensFor(v, id, e.Port)), ExposedAt: e.Time, ExposedBy: e.Actor}
}

// List returns a box's exposed ports, without their URLs.
func List(v *state.View, id string) protocol.Ports {
	list := protocol.Ports{Ports: []protocol.Port{}}
	for _, e := range open(v, id) {
		list.Ports = append(list.Ports, e.describe(v, id))
	}
	return list
}

// Expose opens a port, and for a private one stores the hash of one more token.
type Expose struct {
	Request protocol.ExposeRequest
	Hash    string
}

// Exposed is the answer to Expose. Its Hash is another than the command's if an earlier request had the same key.
type Exposed struct {
	protocol.Port
	Hash string `json:"hash,omitzero"`
}

// Decide implements rules.Command.
func (c Expose) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	r := c.Request
	row, err := box.ReachLive(v, call.Actor, r.Box, box.MayExpose)
	if err = cmp.Or(checkNumber(r.Port), err); err != nil {
		return rules.Decision{}, err
	}
	was, known := find(v, row.ID, r.Port)
	switch {
	case !known && len(open(v, row.ID)) >= maxPerBox:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "close one with `berth unexpose`", "box %s already has %d exposed ports, the most allowed", r.Box, maxPerBox)
	case !r.Public && len(tokensFor(v, row.ID, r.Port)) >= maxTokensPerPort:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "use one of them, or end them all with `berth unexpose` and expose it again",
			"port %d of box %s already has %d tokens, the most allowed", r.Port, r.Box, maxTokensPerPort)
	}
	decision := rules.Decision{Answer: func(v *state.View) any {
		now, _ := find(v, row.ID, r.Port)
		return Exposed{now.describe(v, row.ID), c.Hash}
	}}
	if !known || was.Public != r.Public {
		decision.Events = append(decision.Events, about(row.ID, &events.PortExposed{Port: r.Port, Public: r.Public}))
	}
	if !r.Public {
		decision.Events = append(decision.Events, about(row.ID, &events.PortTokenIssued{Port: r.Port, Hash: c.Hash}))
	}
	return decision, nil
}

// Close ends all access to a port. One that is not exposed is a success.
type Close protocol.ClosePortRequest

// Essential implements rules.Essential, so that access can always be taken back.
func (Close) Essential() {}

// Decide implements rules.Command. Its answer is the List.
func (c Close) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, err := box.Reach(v, call.Actor, c.Box, box.MayExpose)
	if c.Port != everyPort || row.Spec.AllPorts == "" {
		err = cmp.Or(checkNumber(c.Port), err)
	}
	if err != nil {
		return rules.Decision{}, err
	}
	if all, known := find(v, row.ID, everyPort); known && !all.Ended && c.Port != everyPort {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "close port 0 first, which stands for them all", "every port of box %s is exposed", row.ID)
	}
	decision := rules.Decision{Answer: func(v *state.View) any { return List(v, row.ID) }}
	if was, known := find(v, row.ID, c.Port); known && !was.Ended {
		decision.Events = []rules.NewEvent{about(row.ID, &events.PortClosed{Port: c.Port, Reason: events.ReasonRequested})}
	}
	return decision, nil
}

// Wake wants a box running for a visitor, if their pass still holds.
type Wake Pass

// Decide implements rules.Command.
func (c Wake) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if _, err := Pass(c).Check(v); err != nil {
		return rules.Decision{}, err
	}
	decision, err := box.Power{Box: c.Box, To: events.PowerRunning}.Decide(v, call)
	if len(decision.Events) > 0 {
		decision.Events = append([]rules.NewEvent{about(c.Box, &events.PortWakeRequested{Port: c.Port})}, decision.Events...)
	}
	return decision, err
}
