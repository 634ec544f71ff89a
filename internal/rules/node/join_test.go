package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func invitation(role events.NodeRole, hash string) node.Invite {
	return node.Invite{Request: protocol.InviteNodeRequest{Role: role}, ID: hash, Hash: hash}
}

func TestAnInvitationLetsOneKeyJoinInTime(t *testing.T) {
	r := testrig.New(t)
	for _, hash := range []string{"one", "two", "late"} {
		r.Must(invitation(events.NodeWorker, hash))
	}
	join := func(hash, key, name string) node.Join {
		return node.Join{Hash: hash, Key: key, Name: name, Role: events.NodeWorker}
	}
	want.Equal(t, r.Must(join("one", "a", "")), "worker-1")
	r.Refused(protocol.CodeJoinRefused, join("one", "b", ""))
	r.Refused(protocol.CodeJoinRefused, join("two", "a", ""))
	r.Refused(protocol.CodeNameInUse, join("two", "b", "worker-1"))
	r.Refused(protocol.CodeInvalidRequest, join("two", "b", "a/b"))
	want.Equal(t, r.Must(join("two", "b", "")), "worker-2")

	r.Pass(time.Hour)
	r.Refused(protocol.CodeJoinRefused, join("late", "c", ""))
	want.Equal(t, r.Must(join("one", "a", "")), "worker-1") // whose answer may have been lost
	r.WantEqualReplay()
}

func TestAFleetHasAtMostFiveServers(t *testing.T) {
	r := testrig.New(t)
	r.Must(node.Found{Node: testrig.Node, Key: "first"})
	for i := range 5 {
		r.Must(invitation(events.NodeServer, fmt.Sprint(i)))
	}
	for i := range 4 {
		r.Must(node.Join{Hash: fmt.Sprint(i), Key: fmt.Sprint(i), Role: events.NodeServer})
	}
	r.Refused(protocol.CodeLimitReached, node.Join{Hash: "4", Key: "4", Role: events.NodeServer})
	r.Refused(protocol.CodeLimitReached, invitation(events.NodeServer, "more"))
	r.Must(invitation(events.NodeWorker, "more"))
}

// fillTo has workers join in one commit, until the fleet has that many nodes.
type fillTo int

func (n fillTo) Decide(v *state.View, _ rules.Call) (all rules.Decision, _ error) {
	for i := len(node.Names(v)); i < int(n); i++ {
		name := fmt.Sprint("n", i)
		all.Events = append(all.Events, node.About(name, &events.NodeJoined{Role: events.NodeWorker, Key: name}).Events...)
	}
	return all, nil
}

func TestAFleetHasAtMostAThousandNodes(t *testing.T) {
	r := testrig.New(t)
	r.Must(fillTo(999))
	r.Must(invitation(events.NodeWorker, "last"))
	r.Must(invitation(events.NodeWorker, "past"))
	r.Must(node.Join{Hash: "last", Key: "last", Role: events.NodeWorker})
	r.Refused(protocol.CodeLimitReached, node.Join{Hash: "past", Key: "past", Role: events.NodeWorker})
	r.Refused(protocol.CodeLimitReached, invitation(events.NodeWorker, "more"))
}

func TestInvitationsAndLabelsAreLimitedOnBothSides(t *testing.T) {
	for limit, try := range map[int]func(n int) error{
		7 * 24 * 3600 * 1000: func(n int) error {
			return node.CheckInvite(protocol.InviteNodeRequest{Role: events.NodeWorker, TTLMs: int64(n)})
		},
		300: func(n int) error { return node.CheckLabels(map[string]string{"k": strings.Repeat("a", n-1)}) },
		32: func(n int) error {
			labels := map[string]string{}
			for i := range n {
				labels[fmt.Sprint(i)] = ""
			}
			return node.CheckLabels(labels)
		},
	} {
		want.NoError(t, try(limit))
		want.Code(t, try(limit+1), protocol.CodeInvalidRequest)
	}
}
