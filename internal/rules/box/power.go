package box

import (
	"cmp"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// Power says what is wanted of a box, without attaching to it.
type Power struct {
	Box string
	To  events.Power
	// ForFiles says that the box is only woken so that its files can be reached.
	ForFiles bool
}

func (c Power) right() Right {
	switch {
	case c.ForFiles:
		return MayCopy
	case c.To == events.PowerPaused:
		return MayPause
	case c.To == events.PowerAsleep:
		return MaySleep
	case c.To == events.PowerRestarted:
		return MayRestart
	}
	return MayResume
}

// Decide implements rules.Command.
func (c Power) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := reachPresent(v, call.Actor, c.Box, c.right())
	if err != nil {
		return rules.Decision{}, err
	}
	return want(box, c.To)
}

func want(box Box, power events.Power) (rules.Decision, error) {
	if box.Want == power || box.Want == "" && box.Step == 0 && Fulfils(box.State, power) {
		return decided(box.ID)
	}
	return decided(box.ID, &events.BoxWanted{State: power})
}

// Fulfils reports whether a state is the one wanted. It takes sleep for a pause, since waking a box only to freeze it serves nobody.
func Fulfils(at protocol.BoxState, power events.Power) bool {
	return string(at) == string(power) || at == protocol.BoxAsleep && power == events.PowerPaused
}

// InUse says that a box is being used in a way that stores no event, which starts its idle window anew.
type InUse struct{ ID string }

// Essential implements rules.Essential.
func (InUse) Essential() {}

// Decide implements rules.Command.
func (c InUse) Decide(*state.View, rules.Call) (rules.Decision, error) {
	return rules.Decision{Heartbeats: []string{rules.TimerKey(timerIdle, c.ID)}}, nil
}

// Extend moves the end of a box's lifetime.
type Extend protocol.ExtendRequest

// Essential implements rules.Essential, or a full disk would cost people their boxes.
func (Extend) Essential() {}

// Decide implements rules.Command.
func (c Extend) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if c.ByMs != protocol.NoTTL {
		if err := checkDuration("the extension", cmp.Or(c.ByMs, -1), minTTL, maxTTL); err != nil {
			return rules.Decision{}, err
		}
	}
	box, err := ReachLive(v, call.Actor, c.Box, MayExtend)
	if err != nil {
		return rules.Decision{}, err
	}
	if box.Spec.ExpiresAt.IsZero() {
		return decided(box.ID)
	}
	expires := endOfLife(box.Spec.ExpiresAt, c.ByMs)
	if expires.Sub(call.Now) > maxTTL {
		return rules.Decision{}, invalid("the extension", "extend it by less, or by none for no end",
			"would end box %s at %s, more than %d days from now", box.label(), expires.Format(time.RFC3339), maxTTL/day)
	}
	if err := box.checkExtension(access.Of(v, call.Actor), expires); err != nil {
		return rules.Decision{}, err
	}
	return decided(box.ID, &events.BoxExtended{ExpiresAt: expires, Reason: events.ReasonRequested})
}

// Reshape changes a box's limits, saves new ones for its next restart, or forgets those.
type Reshape protocol.ShapeRequest

// Decide implements rules.Command.
func (c Reshape) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := c.check(); err != nil {
		return rules.Decision{}, err
	}
	box, err := reachPresent(v, call.Actor, c.Box, MayShape)
	switch {
	case err != nil:
		return rules.Decision{}, err
	case c.Forget && box.NextShape == nil:
		return decided(box.ID)
	case c.Forget:
		return decided(box.ID, &events.BoxShapeForgotten{})
	}
	shape := *cmp.Or(box.WantShape, box.Growing, new(box.Shape()))
	if box.NextShape != nil && c.NextRestart {
		shape = box.NextShape.Shape
	}
	shape = events.Shape{CPUs: max(cmp.Or(c.CPUs, shape.CPUs), 0), MemoryMB: max(cmp.Or(c.MemoryMB, shape.MemoryMB), 0)}
	if shortage := box.shortage(v, shape); shortage != nil {
		return rules.Decision{}, rules.ErrorOf(shortage)
	}
	return decided(box.ID, &events.BoxShapeSaved{Shape: shape, NextRestart: c.NextRestart})
}

func (c Reshape) check() error {
	if given := c.CPUs != 0 || c.MemoryMB != 0; given == c.Forget || c.Forget && c.NextRestart {
		return invalid("the request", "give --memory or --cpus, or else only --forget", "must either set a shape or forget one")
	}
	shape := events.Shape{CPUs: c.CPUs, MemoryMB: c.MemoryMB}
	if c.CPUs == protocol.NoLimit {
		shape.CPUs = 0
	}
	if c.MemoryMB == protocol.NoLimit {
		shape.MemoryMB = 0
	}
	return checkShape(shape)
}
