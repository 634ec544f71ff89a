package service

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/rules/port"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// withBoxOnEach gives each node room for one box, and a box that has the node's name as its id.
func withBoxOnEach(t *testing.T, nodes ...string) (*Service, *testrig.Rig) {
	rig := testrig.New(t)
	for _, name := range nodes {
		offers := map[string]events.Offer{"local": {Pause: true, Move: true, Capacity: events.Capacity{Boxes: 1}}}
		rig.Must(node.Describe{Node: name, NodeDescribed: events.NodeDescribed{Providers: offers}})
		rig.Must(box.Boot{ID: name, Node: testrig.Node, Request: protocol.BootRequest{Provider: "local", Node: name}})
		rig.Finish(rig.Workers.Take(t, box.ActionBoot), &events.BoxBooted{Boot: "first"})
	}
	return &Service{Engine: rig.Engine}, rig
}

func TestAStrandedBoxMovesWithoutWaitingForProbes(t *testing.T) {
	s, rig := withBoxOnEach(t, "n1", "n2") // which has no way to probe
	rig.Must(node.Drain{Node: "n2"})
	rig.Story()
	want.NoError(t, s.ReviewNodes(t.Context()))
	want.Equal(t, rig.Story(), "")

	rig.Must(box.Remove{Box: "n1"})
	rig.Finish(rig.Workers.Take(t, box.ActionRemove), &events.BoxRemoved{})
	rig.Story()
	want.NoError(t, s.ReviewNodes(t.Context()))
	want.Equal(t, rig.Story(), "box.move_requested box.sleep_requested")
}

func TestAFailedWakingIsTriedAgainAfterFiveSeconds(t *testing.T) {
	s, rig := withBoxOnEach(t, "n1")
	rig.Must(port.Expose{Request: protocol.ExposeRequest{Box: "n1", Port: 80, Public: true}})
	rig.Must(box.Power{Box: "n1", To: events.PowerAsleep})
	rig.Finish(rig.Workers.Take(t, box.ActionSleep), &events.BoxSlept{})
	admission, _, err := s.AdmitToPort(t.Context(), "n1", 80, nil)
	want.NoError(t, err)
	pass, ended := &activePass{Pass: admission.Pass, waking: make(chan struct{}, 1)}, make(chan error, 1)
	wake := func() {
		_, err := s.wakeFor(t.Context(), pass)
		ended <- err
	}
	wakeWith := func(outcome rules.Outcome) error {
		go wake()
		_, err := s.awaitBox(t.Context(), "n1", func(b seenBox) bool { return b.Step != 0 })
		want.NoError(t, err)
		rig.Settle()
		rig.Report(rig.Workers.Take(t, box.ActionResume), outcome)
		return <-ended
	}

	before := time.Now()
	failure := wakeWith(rules.Outcome{Err: protocol.Errorf(protocol.CodeCannotEnforce, "wait", "it cannot")})
	want.Equal(t, want.Code(t, failure, protocol.CodeCannotEnforce).RetryAfterMs, 5000)
	failedAt := pass.retryAt.Add(-5 * time.Second)
	want.Equal(t, failedAt.Before(before) || failedAt.After(time.Now()), false)

	rig.Story()
	pass.retryAt = time.Now().Add(time.Hour) // however slow the test is
	wake()
	want.Equal(t, []any{<-ended, rig.Story()}, []any{failure, ""})
	pass.retryAt = time.Now()
	want.NoError(t, wakeWith(rules.Outcome{Result: &events.BoxResumed{Boot: "second"}}))
}
