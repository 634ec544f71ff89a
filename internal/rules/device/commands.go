package device

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	// maxOwned also keeps the revocation of all of someone's devices and pairings within one commit.
	maxOwned      = 16
	maxNameLength = 63

	usualValidity   = 10 * time.Minute
	longestValidity = 7 * 24 * time.Hour

	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// Invite stores the hash of a join token.
type Invite struct {
	Request  protocol.PairRequest
	ID, Hash string
}

// Decide implements rules.Command. Its answer is the Device.
func (c Invite) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if ms := c.Request.TTLMs; ms != 0 && (ms < time.Second.Milliseconds() || ms > longestValidity.Milliseconds()) {
		return rules.Decision{}, protocol.Invalid("ttlMs", "leave it out for 10 minutes", "must be from 1 second to 7 days")
	}
	if len(ownedBy(v, call.Actor)) >= maxOwned {
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "revoke one with `berth device revoke`, or let an invitation expire",
			"%s already has %d devices and unused invitations, the most allowed", call.Actor, maxOwned)
	}
	invited := &events.DeviceInvited{Hash: c.Hash, ExpiresAt: call.Now.Add(cmp.Or(rules.Millis(c.Request.TTLMs), usualValidity))}
	return rules.Decision{Events: []rules.NewEvent{Device{ID: c.ID}.Event(invited)}, Answer: answer(c.ID)}, nil
}

func answer(id string) func(*state.View) any {
	return func(v *state.View) any {
		row, _ := Devices.Get(v, id)
		return row
	}
}

// Enrol uses a join token up. The machine that did so may ask again.
type Enrol struct {
	Request protocol.EnrolRequest
	Hash    string // of the join token
}

// Check returns the device as it would be, or why it cannot be. It needs no turn in the sequencer's queue.
func (c Enrol) Check(v *state.View, now time.Time) (Device, error) {
	id, _ := invitations.Get(v, c.Hash)
	row, known := Devices.Get(v, id)
	refuse := func(why string) (Device, error) {
		return Device{}, protocol.Errorf(protocol.CodeUnauthenticated, "get a new join URL from `berth device pair`", "the join token %s", why)
	}
	r := c.Request
	switch {
	case !known:
		return refuse("is not this server's")
	case row.active() && row.Fingerprint == r.Fingerprint:
		return row, nil
	case row.Fingerprint != "":
		return refuse("has been used")
	case row.Revoked != "" && row.Revoked != events.ReasonExpired:
		return refuse("has been revoked")
	case row.Revoked != "" || !now.Before(row.ExpiresAt):
		return refuse("has expired")
	}
	row.DeviceEnrolled = events.DeviceEnrolled(r)
	return row, cmp.Or(row.checkOwner(v), row.checkNew(v))
}

func isWord(text, marks string) bool {
	return len(text) <= maxNameLength && strings.Trim(text, letters+digits+marks) == ""
}

func (d Device) checkNew(v *state.View) error {
	_, taken := fingerprints.Get(v, d.Fingerprint)
	switch {
	case d.Name == "" || !isWord(d.Name, "_.-") || !isWord(d.Name[:1], ""):
		return protocol.Invalid("name", "choose another with --name", "must have 1 to %d ASCII letters, digits, _, . and -, the first a letter or digit", maxNameLength)
	case !isWord(d.Platform, "/"):
		return protocol.Invalid("platform", "give one such as linux/amd64", "may have %d letters, digits and slashes", maxNameLength)
	case len(d.Fingerprint) != 64 || strings.Trim(d.Fingerprint, digits+"abcdef") != "" || taken:
		return protocol.Invalid("fingerprint", "make a new key for each enrolment", "must be a SHA-256 in lower-case hex that no other device has had")
	case slices.ContainsFunc(ownedBy(v, d.Owner), func(other Device) bool { return other.Name == d.Name }):
		return protocol.Errorf(protocol.CodeNameInUse, "choose another with --name, or revoke that one; the join URL can still be used", "%s already has a device named %s", d.Owner, d.Name)
	}
	return nil
}

// Decide implements rules.Command. Its answer is the Device.
func (c Enrol) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, err := c.Check(v, call.Now)
	if err != nil {
		return rules.Decision{}, err
	}
	decision := rules.Decision{Answer: answer(row.ID)}
	if row.EnrolledAt.IsZero() {
		decision.Events = []rules.NewEvent{row.Event(&row.DeviceEnrolled)}
	}
	return decision, nil
}

// Revoke ends a device's key and its pairings, or by its id an invitation.
type Revoke protocol.DeviceRequest

// Essential implements rules.Essential, so that access can always be taken back.
func (Revoke) Essential() {}

// Decide implements rules.Command. Its answer is the Device.
func (c Revoke) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, _ := Devices.Get(v, c.Device)
	if row.Owner != call.Actor {
		var err error
		if row, err = Find(v, call.Actor, c.Device); err != nil {
			return rules.Decision{}, err
		}
	}
	decision := rules.Decision{Answer: answer(row.ID)}
	if row.Revoked == "" {
		decision.Events = []rules.NewEvent{row.Event(&events.DeviceRevoked{Reason: events.ReasonRequested})}
	}
	return decision, nil
}
