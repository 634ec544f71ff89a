package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func invitation(role events.NodeRole, hash string) node.Invite {
	return node.Invite{Request: protocol.NodeInviteRequest{Role: role}, ID: hash, Hash: hash}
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
