package box

import (
	"cmp"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

func about(id string, payloads ...events.Payload) []rules.Draft {
	drafts := make([]rules.Draft, len(payloads))
	for i, payload := range payloads {
		drafts[i] = rules.Draft{Subject: Subject(id), Box: id, Payload: payload}
	}
	return drafts
}

func decided(id string, payloads ...events.Payload) (rules.Decision, error) {
	return rules.Decision{Events: about(id, payloads...), Answer: answerBox(id)}, nil
}

// Boot creates a box, or with Reuse joins the live one of that name. Its request has passed CheckBoot.
type Boot struct {
	Request protocol.BootRequest // without Env
	Env     *events.Sealed
	ID      string
	Node    string
}

// Decide implements rules.Command.
func (c Boot) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	r := c.Request
	if existing, ok := named(v, r.Name); ok && !existing.Leaving() {
		return c.join(existing, call.Now)
	}
	if _, taken := Boxes.Get(v, c.ID); taken {
		return rules.Decision{}, protocol.Errorf(protocol.CodeUnavailable, "try again", "the id %s is taken", c.ID)
	}
	requested := &events.BoxBootRequested{
		Name: r.Name, Provider: r.Provider, Node: c.Node, Installation: rules.Installation(v),
		Labels: r.Labels, CPUs: r.CPUs, MemoryMB: r.MemoryMB, Env: c.Env,
	}
	if r.TTLMs != protocol.NoTTL {
		requested.ExpiresAt = call.Now.Add(cmp.Or(rules.Millis(r.TTLMs), defaultTTL))
	}
	if r.Holder == "" {
		return decided(c.ID, requested)
	}
	return decided(c.ID, requested, attached(r.Holder, r.LeaseMs, false, call.Now))
}

func (c Boot) join(box Box, now time.Time) (rules.Decision, error) {
	r := c.Request
	if !r.Reuse {
		return rules.Decision{}, protocol.Errorf(protocol.CodeNameInUse, "choose another name, join that box with --reuse, or remove it with `berth rm`",
			"the name %s belongs to box %s, which is %s", r.Name, box.ID, box.State)
	}
	if r.Provider != box.Spec.Provider || looser(box.Spec.CPUs, r.CPUs) || looser(box.Spec.MemoryMB, r.MemoryMB) {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "ask for what `berth show` says that it has, or choose another name",
			"box %s has another provider or looser limits than were asked for", box.label())
	}
	if r.Holder != "" {
		return attach(box, r.Holder, r.LeaseMs, now)
	}
	return wake(box)
}

func looser[T int64 | float64](limit, asked T) bool {
	return asked != 0 && (limit == 0 || limit > asked)
}

func attached(holder string, leaseMs int64, joined bool, now time.Time) *events.BoxAttached {
	leaseMs = cmp.Or(leaseMs, defaultLease.Milliseconds())
	return &events.BoxAttached{Holder: holder, LeaseMs: leaseMs, ExpiresAt: now.Add(rules.Millis(leaseMs)), Joined: joined}
}

func attach(box Box, holder string, leaseMs int64, now time.Time) (rules.Decision, error) {
	present, renewal := box.attachment(holder)
	if !renewal && len(box.Attachments) >= maxAttachments {
		return rules.Decision{}, limitReached(box, "attachments", maxAttachments)
	}
	return decided(box.ID, attached(holder, cmp.Or(leaseMs, present.LeaseMs), !renewal || present.Joined, now))
}

// Attach starts or renews an attachment, and wakes the box.
type Attach protocol.AttachRequest

// Decide implements rules.Command.
func (c Attach) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := checkHolder(c.Holder, c.LeaseMs); err != nil {
		return rules.Decision{}, err
	}
	box, err := resolveLive(v, c.Box)
	if err != nil {
		return rules.Decision{}, err
	}
	return attach(box, c.Holder, c.LeaseMs, call.Now)
}

// Wake makes a box run without holding it.
type Wake protocol.BoxRequest

// Decide implements rules.Command.
func (c Wake) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	box, err := resolveLive(v, c.Box)
	if err != nil {
		return rules.Decision{}, err
	}
	return wake(box)
}

func wake(box Box) (rules.Decision, error) {
	if box.Ready() || box.Wanted {
		return decided(box.ID)
	}
	return decided(box.ID, &events.BoxWanted{})
}

// Heartbeat renews an attachment without an event.
type Heartbeat protocol.HeartbeatRequest

// Essential implements rules.Essential, or a full disk would cost people their boxes.
func (Heartbeat) Essential() {}

// Decide implements rules.Command.
func (c Heartbeat) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	box, err := resolveLive(v, c.Box)
	if err != nil {
		return rules.Decision{}, err
	}
	if _, held := box.attachment(c.Holder); !held {
		return rules.Decision{}, notAttached(box, c.Holder)
	}
	return rules.Decision{Heartbeats: []string{rules.TimerKey(timerAttachment, attachmentTarget(box.ID, c.Holder))}}, nil
}

func notAttached(box Box, holder string) error {
	return protocol.Errorf(protocol.CodeNotAttached, "attach first, with `berth attach`", "%.140q is not attached to box %s", holder, box.label())
}

// Detach ends an attachment, if there is one. The end of the last closes the box.
type Detach protocol.DetachRequest

// Essential implements rules.Essential.
func (Detach) Essential() {}

// Decide implements rules.Command.
func (c Detach) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if err := checkHolder(c.Holder, 0); err != nil {
		return rules.Decision{}, err
	}
	box, err := Resolve(v, c.Box)
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(box.ID, detach(box, c.Holder, events.ReasonRequested, c.Remove)...)
}

func detach(box Box, holder string, reason events.Reason, destroy bool) []events.Payload {
	leaving, held := box.attachment(holder)
	if !held {
		return nil
	}
	detached := &events.BoxDetached{Holder: holder, Reason: reason}
	if len(box.Attachments) > 1 {
		return []events.Payload{detached}
	}
	// Someone who only came by must not take another's box away.
	if leaving.Joined && !destroy {
		return []events.Payload{detached, &events.BoxClosed{Then: events.TeardownPause}}
	}
	return []events.Payload{detached, &events.BoxClosed{Then: events.TeardownDestroy}}
}

// Remove destroys a box in any state. One that has already ended is a success.
type Remove protocol.RemoveRequest

// Essential implements rules.Essential.
func (Remove) Essential() {}

// Decide implements rules.Command.
func (c Remove) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	box, err := Resolve(v, c.Box)
	if err != nil {
		return rules.Decision{}, err
	}
	if box.Leaving() {
		return decided(box.ID)
	}
	if len(box.Attachments) > 0 && !c.Force {
		holders := make([]string, len(box.Attachments))
		for i, attachment := range box.Attachments {
			holders[i] = attachment.Holder
		}
		return rules.Decision{}, protocol.Errorf(protocol.CodeBoxInUse, "detach its holders with `berth detach`, or remove it with --force",
			"box %s is held by %s", box.label(), strings.Join(holders, ", "))
	}
	return decided(box.ID, &events.BoxRemoveRequested{Reason: events.ReasonRequested})
}

// Observe gives the ledger what a probe found: a *events.BoxObserved or a *events.BoxGone.
type Observe struct {
	Box string
	// Changed is the box's when the probe began. If the box has changed since, the finding is out of date.
	Changed uint64
	Finding events.Payload
}

// Essential implements rules.Essential.
func (Observe) Essential() {}

// Decide implements rules.Command.
func (c Observe) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	box, ok := Boxes.Get(v, c.Box)
	if !ok || box.Changed != c.Changed || !box.Settled() || !box.DiffersFrom(c.Finding) {
		return rules.Decision{}, nil
	}
	return rules.Decision{Events: about(box.ID, c.Finding)}, nil
}

// Settled reports whether the box lives and no action is changing it, so that a probe can tell something.
func (b Box) Settled() bool { return b.Step == 0 && !b.Leaving() }

// DiffersFrom reports whether a probe's finding is news.
func (b Box) DiffersFrom(finding events.Payload) bool {
	observed, ok := finding.(*events.BoxObserved)
	return !ok || observed.State != string(b.State) || observed.Boot != "" && observed.Boot != b.Boot
}
