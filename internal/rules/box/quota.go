package box

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// owned counts each actor's boxes that have not ended.
var owned = state.NewTable[int]("box-owned")

func countOwned(tx *state.Tx, owner string, change int) {
	count, _ := owned.Get(&tx.View, owner)
	owned.Put(tx, owner, count+change)
}

// admit refuses a box that the actor may not boot, or that would take its owner past their quota.
func admit(v *state.View, who, owner access.Principal, mounts []events.Mount) error {
	if !who.IsAdmin() && who.Role != events.RoleMember {
		return protocol.Errorf(protocol.CodeForbidden, "use the token of a member", "%s may not boot boxes", who.Name)
	}
	if i := slices.IndexFunc(mounts, func(m events.Mount) bool { return m.Host != "" }); i >= 0 && !who.IsAdmin() {
		return protocol.Errorf(protocol.CodeForbidden, "bring files in with --copy or `berth cp`, or have an admin boot the box and share it",
			"only admins may mount the host's files, as this box would at %.200q", mounts[i].At)
	}
	if count, _ := owned.Get(v, owner.Name); owner.MaxBoxes != 0 && count >= owner.MaxBoxes {
		return protocol.Errorf(protocol.CodeQuotaExceeded, "remove one with `berth rm`, or ask an admin for a larger quota",
			"%s has %d boxes, and their token allows %d", owner.Name, count, owner.MaxBoxes)
	}
	return nil
}

// lifetime returns the end of a new life, and how far that can be extended. A lifetime that was asked for is refused if
// it is too long. Without one, usual is cut to what is allowed.
func lifetime(owner access.Principal, now time.Time, askedMs, usualMs int64) (end, latest time.Time, err error) {
	switch {
	case askedMs == protocol.NoTTL && !owner.IsAdmin():
		return end, latest, endless()
	case owner.MaxTTLMs != 0 && askedMs > owner.MaxTTLMs:
		return end, latest, protocol.Errorf(protocol.CodeQuotaExceeded, "ask for less with --ttl, or ask an admin for a higher cap",
			"the token of %s lets a box live for %v, not %v", owner.Name, rules.Millis(owner.MaxTTLMs), rules.Millis(askedMs))
	case usualMs == 0 && !owner.IsAdmin():
		usualMs = defaultTTL.Milliseconds()
	}
	if owner.MaxTTLMs != 0 {
		usualMs = min(usualMs, owner.MaxTTLMs)
	}
	return endOfLife(now, cmp.Or(askedMs, usualMs)), endOfLife(now, owner.MaxTTLMs), nil
}

func endless() error {
	return protocol.Errorf(protocol.CodeForbidden, "give a duration, and extend it when need be", "only admins may give a box no end of life")
}

// checkExtension lets only an admin take a box past its cap.
func (b Box) checkExtension(who access.Principal, expires time.Time) error {
	switch {
	case who.IsAdmin():
		return nil
	case expires.IsZero():
		return endless()
	case !b.Spec.LatestEnd.IsZero() && expires.After(b.Spec.LatestEnd):
		return protocol.Errorf(protocol.CodeQuotaExceeded, "extend it by less, or ask an admin to",
			"the token of %s lets box %s live until %s at most", b.Owner, b.label(), stamp(b.Spec.LatestEnd))
	}
	return nil
}
