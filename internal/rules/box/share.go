package box

import (
	"cmp"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// Share lets a member into a box, live or ended, or takes that back.
type Share protocol.ShareRequest

// Essential implements rules.Essential, so that access can always be taken back.
func (Share) Essential() {}

// Decide implements rules.Command.
func (c Share) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := Reach(v, call.Actor, c.Box, MayShow)
	switch {
	case err != nil:
		return rules.Decision{}, err
	case box.Spec.Policy != nil:
		return rules.Decision{}, protocol.Errorf(protocol.CodeForbidden, "add a grant to the manifest, and boot a new box from it",
			"the policy of box %s denies all that it does not grant", box.label())
	case !box.Allows(access.Of(v, call.Actor), MayManage):
		return rules.Decision{}, protocol.Errorf(protocol.CodeForbidden, "ask its owner, "+box.Owner, "only its owner or an admin may share box %s", box.label())
	}
	had := slices.IndexFunc(box.Shares, func(grant events.Grant) bool { return grant.Principal == c.Principal })
	if c.Revoke {
		return c.revoke(v, box, had >= 0)
	}
	grant := events.Grant{Principal: c.Principal, Actions: c.Actions}
	if len(c.Actions) == 0 {
		grant.Actions = sharedByDefault
	}
	grant, err = normalGrant(grant)
	switch err = cmp.Or(err, c.checkPrincipal(v, box)); {
	case err != nil:
		return rules.Decision{}, err
	case had >= 0 && slices.Equal(box.Shares[had].Actions, grant.Actions):
		return decided(box.ID)
	case had < 0 && len(box.Shares) >= maxGrants:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "take one back with `berth share --revoke`", "box %s is already shared with %d members, the most allowed", box.label(), maxGrants)
	}
	return decided(box.ID, &events.BoxShared{Grant: grant})
}

func (c Share) checkPrincipal(v *state.View, box Box) error {
	switch role := access.Of(v, c.Principal).Role; {
	case role == "":
		return access.NotFound(c.Principal)
	case c.Principal == box.Owner:
		return invalid(c.Principal, "name another member", "owns box %s", box.label())
	case role != events.RoleMember:
		return invalid(c.Principal, "name a member", "has the role %s, which a grant does not change", role)
	}
	return nil
}

func (c Share) revoke(v *state.View, box Box, shared bool) (rules.Decision, error) {
	switch _, known := access.Tokens.Get(v, c.Principal); {
	case len(c.Actions) > 0:
		return rules.Decision{}, invalid("the request", "to leave them fewer actions, share the box again with those", "cannot both name actions and revoke")
	case !shared && !known:
		return rules.Decision{}, access.NotFound(c.Principal)
	case !shared:
		return decided(box.ID)
	}
	return decided(box.ID, &events.BoxUnshared{Principal: c.Principal})
}

// evict ends the commands and attachments that someone whose grant has changed may no longer have.
func evict(v *state.View, box Box, actor string) (newEvents []rules.NewEvent) {
	who := access.Principal{Name: actor, Role: events.RoleMember}
	for _, id := range box.Execs {
		if exec, _ := Execs.Get(v, id); exec.Actor == actor && !box.Allows(who, MayExec) {
			newEvents = append(newEvents, cancel(exec, events.ExecCancelRequested{Reason: events.ReasonUnshared, Signal: sigkill, Abandon: true})...)
		}
	}
	if box.Allows(who, MayAttach) {
		return newEvents
	}
	for _, held := range box.Attachments {
		if held.Actor == actor { // and the box is not closed, which is not what its owner asked for
			newEvents = append(newEvents, about(box.ID, &events.BoxDetached{Holder: held.Holder, Reason: events.ReasonUnshared})...)
		}
	}
	return newEvents
}

func (e *evolution) sharing() {
	without := func(principal string) []events.Grant {
		return slices.DeleteFunc(slices.Clone(e.box.Shares), func(grant events.Grant) bool { return grant.Principal == principal })
	}
	switch p := e.fact.Payload.(type) {
	case *events.BoxShared:
		e.box.Shares = append(without(p.Principal), p.Grant)
	case *events.BoxUnshared:
		e.box.Shares = without(p.Principal)
	default:
		return
	}
	lastShared.Put(e.tx, "", e.fact.Position)
}
