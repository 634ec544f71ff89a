package node

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const (
	usualInvitation, longestInvitation = time.Hour, 7 * 24 * time.Hour

	maxServers, maxNodes = 5, 1000
	maxNameLength        = 40
)

// CheckName refuses what cannot be a node's name.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameLength || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" || name[0] == '-' {
		return protocol.Errorf(protocol.CodeInvalidRequest, "use a name such as build-3",
			"%.70q is not the name of a node: 1 to %d lower-case letters, digits or hyphens, the first no hyphen", name, maxNameLength)
	}
	return nil
}

// CheckInvite refuses a request that no state of the ledger would make right.
func CheckInvite(r protocol.InviteNodeRequest) error {
	if r.Role != events.NodeServer && r.Role != events.NodeWorker {
		return protocol.Invalid("role", "a server holds the log, and a worker only hosts boxes", "must be server or worker")
	} else if r.TTLMs < 0 || r.TTLMs > longestInvitation.Milliseconds() {
		return protocol.Invalid("ttlMs", "make the invitation when it is needed", "must be a week at most")
	}
	return nil
}

// Invite stores the hash of an invitation whose request has passed CheckInvite.
type Invite struct {
	Request  protocol.InviteNodeRequest
	ID, Hash string
}

// Decide implements rules.Command. Its answer is an events.NodeInvited.
func (c Invite) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := cmp.Or(access.RequireAdmin(v, call.Actor, "invite nodes"), checkRoom(v, c.Request.Role)); err != nil {
		return rules.Decision{}, err
	}
	invited := events.NodeInvited{Role: c.Request.Role, Hash: c.Hash, ExpiresAt: call.Now.Add(cmp.Or(rules.Millis(c.Request.TTLMs), usualInvitation))}
	return rules.Decision{
		Events: []rules.NewEvent{{Subject: invitationPrefix + c.ID, Payload: &invited}}, Answer: func(*state.View) any { return invited },
	}, nil
}

func checkRoom(v *state.View, role events.NodeRole) error {
	if len(Names(v)) >= maxNodes || role == events.NodeServer && len(Servers(v)) >= maxServers {
		return protocol.Errorf(protocol.CodeLimitReached, "remove one with `berth node remove`", "a fleet has at most %d servers, and %d nodes in all", maxServers, maxNodes)
	}
	return nil
}

// Found records the key of the first server.
type Found struct{ Node, Key string }

// Decide implements rules.Command.
func (c Found) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if n, _ := Nodes.Get(v, c.Node); n.Key == c.Key {
		return rules.Decision{}, nil
	}
	return About(c.Node, &events.NodeJoined{Role: events.NodeServer, Key: c.Key}), nil
}

// Join uses up an invitation. The node that has done so may repeat it, in case it has not heard the answer.
type Join struct {
	Hash, Key, Name string
	Role            events.NodeRole
}

// Decide implements rules.Command. Its answer is the node's name.
func (c Join) Decide(v *state.View, call rules.Call) (decision rules.Decision, _ error) {
	const anew = "make another with `berth node invite`"
	invited, known := invitations.Get(v, c.Hash)
	user, _ := Nodes.Get(v, invited.UsedBy)
	name := user.Name
	switch {
	case !known || invited.Role != c.Role:
		return decision, protocol.Errorf(protocol.CodeJoinRefused, "copy the whole URL, or "+anew, "the fleet has made no such invitation")
	case user.Key == c.Key && !user.Removed:
	case invited.UsedBy != "":
		return decision, protocol.Errorf(protocol.CodeJoinRefused, anew, "the invitation has been used, by node %s", invited.UsedBy)
	case !call.Now.Before(invited.ExpiresAt):
		return decision, protocol.Errorf(protocol.CodeJoinRefused, anew, "the invitation has expired")
	default:
		name = cmp.Or(c.Name, freeName(v, c.Role))
		if err := cmp.Or(CheckName(name), c.checkIsNew(v, name), checkRoom(v, c.Role)); err != nil {
			return decision, err
		}
		decision = About(name, &events.NodeJoined{Role: c.Role, Key: c.Key, Invitation: c.Hash})
	}
	decision.Answer = func(*state.View) any { return name }
	return decision, nil
}

func (c Join) checkIsNew(v *state.View, name string) error {
	for _, n := range Nodes.Scan(v, "", "") {
		if n.Name == name {
			return protocol.Errorf(protocol.CodeNameInUse, "choose another with --node, or leave that out", "the name %s is or was another node's", name)
		} else if n.Key == c.Key {
			return protocol.Errorf(protocol.CodeJoinRefused, "use the invitation that it had then, or an empty home", "this home has joined before, as node %s", n.Name)
		}
	}
	return nil
}

func freeName(v *state.View, role events.NodeRole) string {
	number := 1
	if role == events.NodeServer {
		number++ // the first has a name of its own
	}
	for ; ; number++ {
		name := fmt.Sprint(role, "-", number)
		if _, taken := Nodes.Get(v, name); !taken {
			return name
		}
	}
}
