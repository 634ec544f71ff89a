package box

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
)

// Right is something that can be granted on a box. Each is named after the command that needs it.
type Right string

// The rights. Any grant includes MayShow.
const (
	MayShow     Right = "show"
	MayLogs     Right = "logs" // the command lines and output of others
	MayAttach   Right = "attach"
	MayExec     Right = "exec"
	MayCopy     Right = "cp"
	MayDiff     Right = "diff"
	MayApply    Right = "apply"
	MayPause    Right = "pause"
	MayResume   Right = "resume"
	MaySleep    Right = "sleep"
	MayRestart  Right = "restart"
	MayExtend   Right = "extend"
	MayShape    Right = "shape"
	MaySnapshot Right = "snapshot"
	MayFork     Right = "fork"
	MayPublish  Right = "publish"
	MayEgress   Right = "egress"
	MayExpose   Right = "expose"
	MayRemove   Right = "rm"
	MayUndelete Right = "undelete"
	// MayManage is the owner's and the admins': to share the box, change its environment, and end what others have begun in it.
	MayManage Right = "share"

	everyMember = "*"
	everyRight  = "*"
	maxGrants   = 64
)

var (
	grantable = []Right{
		MayShow, MayLogs, MayAttach, MayExec, MayCopy, MayDiff, MayApply, MayPause, MayResume, MaySleep, MayRestart, MayExtend,
		MayShape, MaySnapshot, MayFork, MayPublish, MayEgress, MayExpose, MayRemove, MayUndelete,
	}
	sharedByDefault = []string{"attach", "exec", "cp", "diff", "apply", "pause", "resume", "publish"}
)

// rightNamed also takes the other commands that a right covers, and the names of the API's operations.
func rightNamed(name string) (Right, bool) {
	switch name {
	case "ls", "why", "events", "audit", protocol.OpBoxGet, protocol.OpBoxList, protocol.OpBoxWhy, protocol.OpEventList:
		return MayShow, true
	case protocol.OpExecGet, protocol.OpExecList:
		return MayLogs, true
	case "detach", protocol.OpBoxDetach, protocol.OpBoxHeartbeat:
		return MayAttach, true
	case "run", "term", protocol.OpExecRun, protocol.OpExecStart, protocol.OpExecCancel:
		return MayExec, true
	case protocol.OpBoxDeadline:
		return MayExtend, true
	case protocol.OpFileStat, protocol.OpFileList, protocol.OpFileMkdir, protocol.OpFileMove, protocol.OpFileRemove:
		return MayCopy, true
	case protocol.OpBoxApplied:
		return MayApply, true
	case protocol.OpSnapshotTake, protocol.OpSnapshotDrop:
		return MaySnapshot, true
	case protocol.OpEventPublish:
		return MayPublish, true
	case protocol.OpBoxRemove:
		return MayRemove, true
	}
	right := Right(strings.TrimPrefix(name, "box."))
	return right, slices.Contains(grantable, right)
}

// normalGrant returns a grant with its rights under their own names, each once and in order.
func normalGrant(grant events.Grant) (events.Grant, error) {
	var all []string
	for _, right := range grantable {
		all = append(all, string(right))
	}
	granted := map[string]bool{}
	for _, name := range grant.Actions {
		right, known := rightNamed(name)
		if !known && name != everyRight {
			return grant, invalid("the action", "choose among "+strings.Join(all, ", ")+", or * for all", "%.70q cannot be granted", name)
		}
		granted[string(right)] = true
	}
	// What is applied has to be read first.
	granted[string(MayDiff)] = granted[string(MayDiff)] || granted[string(MayApply)]
	grant.Actions = slices.DeleteFunc(all, func(right string) bool { return !granted[right] && !granted[everyRight] })
	return grant, nil
}

func normalPolicy(policy *events.Policy) (*events.Policy, error) {
	if policy == nil {
		return nil, nil
	}
	if len(policy.Grants) > maxGrants {
		return nil, tooLarge("the policy", "grant to * what every member may do", "has %d grants, and may have %d", len(policy.Grants), maxGrants)
	}
	normal := &events.Policy{}
	for _, grant := range policy.Grants {
		grant, err := normalGrant(grant)
		if err == nil && grant.Principal != everyMember {
			err = access.CheckName(grant.Principal)
		}
		if err != nil {
			return nil, err
		}
		normal.Grants = append(normal.Grants, grant)
	}
	return normal, nil
}

func (b Box) grants() []events.Grant {
	if b.Spec.Policy != nil {
		return b.Spec.Policy.Grants
	}
	return b.Shares
}

func (b Box) granted(who access.Principal, right Right) bool {
	return slices.ContainsFunc(b.grants(), func(grant events.Grant) bool {
		named := grant.Principal == who.Name || grant.Principal == everyMember && who.Role == events.RoleMember
		return named && (right == MayShow && len(grant.Actions) > 0 || slices.Contains(grant.Actions, string(right)))
	})
}

// Allows reports whether someone has a right on the box.
func (b Box) Allows(who access.Principal, right Right) bool {
	switch who.Role {
	case events.RoleAdmin:
		return true
	case events.RoleAuditor:
		return right == MayShow || right == MayLogs
	case events.RolePublisher:
		return right == MayPublish && (b.Spec.Policy == nil || b.granted(who, right))
	case events.RoleMember:
		// A policy that names the owner binds them too, but never so far that they could not see or end their box.
		bound := slices.ContainsFunc(b.grants(), func(grant events.Grant) bool { return grant.Principal == b.Owner })
		kept := right == MayShow || right == MayLogs || right == MayRemove
		if right == MayAttach && b.Spec.DestroyOn != "" && !b.Allows(who, MayRemove) {
			return false // since the end of their attachment could destroy it
		}
		return who.Name == b.Owner && (!bound || kept) || b.granted(who, right)
	}
	return false
}

func (b Box) require(who access.Principal, right Right) error {
	if b.Allows(who, right) {
		return nil
	}
	remedy := "its owner, " + b.Owner + ", can allow that with `berth share --actions`"
	if b.granted(who, right) {
		remedy = "the end of its last attachment destroys it, so that needs the action rm too"
	} else if b.Spec.Policy != nil {
		remedy = "the policy in its manifest says who may; `berth show` lists the grants"
	}
	return protocol.Errorf(protocol.CodeForbidden, remedy, "%s may not %s box %s", who.Name, right.verb(), b.label())
}

func (r Right) verb() string {
	switch r {
	case MayExec:
		return "run commands in"
	case MayCopy:
		return "copy files to or from"
	case MayDiff, MayApply:
		return string(r) + " the work in"
	case MayPublish:
		return "publish events for"
	case MayEgress:
		return "change the network rules of"
	case MayExpose:
		return "expose the ports of"
	case MayRemove:
		return "remove"
	case MayAttach:
		return "attach to"
	}
	return string(r)
}

// requireOwn keeps those who are let into a box from ending or taking over what another has begun there.
func (b Box) requireOwn(who access.Principal, actor, what string) error {
	if actor == who.Name || b.Allows(who, MayManage) {
		return nil
	}
	return protocol.Errorf(protocol.CodeForbidden, "leave that to them, or to the box's owner", "%s in box %s belongs to %s", what, b.label(), actor)
}
