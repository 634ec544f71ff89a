// Package device keeps people's own machines: their invitations, keys and owners.
package device

import (
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "device"

	timerInvitation = "invitation"
	subjectPrefix   = "device/"
)

// Rules is the rules.Set of devices.
type Rules struct{ rules.Passive }

// Device is a machine, or an invitation that none has used.
type Device struct {
	events.DeviceEnrolled
	ID         string        `json:"id"`
	Owner      string        `json:"owner"`
	ExpiresAt  time.Time     `json:"expiresAt"` // of the invitation
	EnrolledAt time.Time     `json:"enrolledAt,omitzero"`
	Revoked    events.Reason `json:"revoked,omitzero"`
}

var (
	// Devices holds them by id, also once they are revoked.
	Devices = state.NewTable[Device]("device")

	invitations  = state.NewIndex[string]("device-invitation") // each id by its join token's hash
	fingerprints = state.NewIndex[string]("device-key")
	owned        = state.NewTable[[]string]("device-owned") // the ids that are not revoked, by owner
)

// Subject returns the subject of a device's events.
func Subject(id string) string { return subjectPrefix + id }

// Event returns one of the device's events.
func (d Device) Event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: Subject(d.ID), Payload: payload}
}

// Actor is the name under which the device acts.
func (d Device) Actor() string { return d.Owner + "/" + d.Name }

func (d Device) active() bool { return d.Fingerprint != "" && d.Revoked == "" }

// Describe returns what the log knows of the device.
func (d Device) Describe() protocol.Device {
	return protocol.Device{
		ID: d.ID, Name: d.Name, Owner: d.Owner, Fingerprint: d.Fingerprint, Platform: d.Platform, EnrolledAt: d.EnrolledAt,
		Revoked: d.Revoked != "", Pairings: []protocol.Pairing{},
	}
}

func ownedBy(v *state.View, owner string) (all []Device) {
	ids, _ := owned.Get(v, owner)
	for _, id := range ids {
		row, _ := Devices.Get(v, id)
		all = append(all, row)
	}
	return all
}

// Visible returns the enrolled devices that an actor may see, by owner and name.
func Visible(v *state.View, actor string) (all []Device) {
	if !access.Of(v, actor).ReadsAll() {
		all = ownedBy(v, actor)
	} else {
		for owner := range owned.Scan(v, "", "") {
			all = append(all, ownedBy(v, owner)...)
		}
	}
	all = slices.DeleteFunc(all, func(d Device) bool { return !d.active() })
	slices.SortFunc(all, func(a, b Device) int { return strings.Compare(a.Actor(), b.Actor()) })
	return all
}

// Find returns the device that an actor means. A bare name is only ever one of their own.
func Find(v *state.View, actor, ref string) (Device, error) {
	all := Visible(v, actor)
	for _, means := range []func(Device) bool{
		func(d Device) bool { return d.ID == ref || d.Fingerprint == ref || d.Actor() == ref },
		func(d Device) bool { return d.Owner == actor && d.Name == ref },
	} {
		if i := slices.IndexFunc(all, means); i >= 0 {
			return all[i], nil
		}
	}
	return Device{}, protocol.Errorf(protocol.CodeDeviceNotFound, "`berth device ls` lists them, and `berth device pair` adds one", "you have no device with the name or id %.80q", ref)
}

// FindOwn is Find for what acts on the machine itself, which not even an admin may ask of another's.
func FindOwn(v *state.View, actor, ref string) (Device, error) {
	row, err := Find(v, actor, ref)
	if err == nil && row.Owner != actor {
		return row, protocol.Errorf(protocol.CodeForbidden, "ask "+row.Owner+"; an admin can only revoke it", "only its owner gives commands to device %s", row.Actor())
	}
	return row, err
}

// SignIn returns the device whose key has that fingerprint.
func SignIn(v *state.View, fingerprint string) (Device, error) {
	id, _ := fingerprints.Get(v, fingerprint)
	row, _ := Devices.Get(v, id)
	if !row.active() {
		return row, protocol.Errorf(protocol.CodeUnauthenticated, "get a new join URL from `berth device pair`, and give it to `berth device run --join`",
			"this device has been revoked, or was never enrolled with this server")
	}
	return row, row.checkOwner(v)
}

func (d Device) checkOwner(v *state.View) error {
	if role := access.Of(v, d.Owner).Role; role != events.RoleAdmin && role != events.RoleMember {
		return protocol.Errorf(protocol.CodeForbidden, "an admin can give them a new one with `berth token create`", "the device's owner, %s, has no token of a member", d.Owner)
	}
	return nil
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	id, ours := strings.CutPrefix(fact.Subject, subjectPrefix)
	if !ours {
		return
	}
	row, known := Devices.Get(&tx.View, id)
	switch p := fact.Payload.(type) {
	case *events.DeviceInvited:
		row, known = Device{ID: id, Owner: fact.Actor, ExpiresAt: p.ExpiresAt}, true
		rules.Enter(tx, owned, row.Owner, id)
		invitations.Put(tx, p.Hash, id)
		rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerInvitation, Target: id, Due: p.ExpiresAt, Cause: fact.Position})
	case *events.DeviceEnrolled:
		row.DeviceEnrolled, row.EnrolledAt = *p, fact.Time
		fingerprints.Put(tx, p.Fingerprint, id)
		rules.ClearTimer(tx, timerInvitation, id)
	case *events.DeviceRevoked:
		row.Revoked = p.Reason
		ids, _ := owned.Get(&tx.View, row.Owner)
		owned.Put(tx, row.Owner, rules.Without(ids, id))
		rules.ClearTimer(tx, timerInvitation, id)
	default:
		return
	}
	if known {
		Devices.Put(tx, id, row)
	}
}

// React implements rules.Set. Whoever had a token that had to be revoked may have enrolled a machine with it.
func (Rules) React(v *state.View, fact rules.Fact) (newEvents []rules.NewEvent) {
	if _, ok := fact.Payload.(*events.DeviceRevoked); ok {
		return giveUpBoxes(v, strings.TrimPrefix(fact.Subject, subjectPrefix))
	}
	if revoked, ok := fact.Payload.(*events.TokenRevoked); ok && revoked.Reason != events.ReasonExpired {
		for _, row := range ownedBy(v, strings.TrimPrefix(fact.Subject, access.Subject(""))) {
			newEvents = append(newEvents, row.Event(&events.DeviceRevoked{Reason: events.ReasonOwnerRevoked}))
		}
	}
	return newEvents
}

// Fire implements rules.Set.
func (Rules) Fire(_ *state.View, timer rules.Timer, _ time.Time) []rules.NewEvent {
	return []rules.NewEvent{Device{ID: timer.Target}.Event(&events.DeviceRevoked{Reason: events.ReasonExpired})}
}
