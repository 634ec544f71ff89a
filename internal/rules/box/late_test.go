package box_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// In an order, B is the boot's call and b its report, and R and r are those of the removal that has superseded it.
// Only a boot that never reports is left to gc.
func TestALateBootLeavesNoBoxInAnyOrder(t *testing.T) {
	s := empty(t)
	for _, kind := range []string{box.ActionBoot, box.ActionResume} {
		for ending, outcome := range map[string]*rules.Outcome{"succeeds": {Result: &events.BoxBooted{}}, "fails": &fault, "dies": nil} {
			for _, order := range []string{"BbRr", "BRbr", "BRrb", "RBbr", "RBrb", "RrBb"} {
				id := fmt.Sprint(kind, "-", ending, "-", order)
				s.Must(boot(id, protocol.BootRequest{}))
				if kind == box.ActionResume {
					s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
					s.Must(box.Power{Box: id, To: events.PowerRestarted})
					s.work(box.ActionSleep, &events.BoxSlept{})
				}
				late := s.take(kind)
				s.Must(box.Remove{Box: id})
				removal, exists := s.take(box.ActionRemove), false
				want.Equal(t, s.Workers.Revoked(late), true)
				for _, step := range order {
					switch {
					case step == 'B' || step == 'R':
						exists = step == 'B'
					case step == 'r':
						s.Report(removal, rules.Outcome{Result: &events.BoxRemoved{}})
					case outcome != nil:
						want.Equal(t, s.Report(late, *outcome), false)
					}
				}
				if outcome == nil && exists {
					s.Must(box.Collect{Found: events.CleanupRequested{
						Kind: events.LitterBox, ID: id, Node: testrig.Node, Provider: "local", Incarnation: late.Brief.(box.Job).Box.Incarnation,
					}})
				}
				for _, undoing := range s.Workers.TakeAll() {
					litter := undoing.Brief.(box.Job).Cleanup
					exists = exists && undoing.Action.Kind != box.ActionRemove && (litter.ID != id || litter.Kind != events.LitterBox)
					s.Finish(undoing, &events.BoxRemoved{})
				}
				if row, _ := s.resolve(id); exists || row.State != protocol.BoxRemoved {
					t.Errorf("%s is %s, and its provider has it: %v", id, row.State, exists)
				}
			}
		}
	}
}

func TestASnapshotIsDeletedAgainIfAnAttemptAtItMayHaveGoneOn(t *testing.T) {
	const again = "cleanup.requested cleanup.done"
	saveAndDrop := func(s scene, attempt rules.Claim) {
		s.Finish(attempt, &events.SnapshotSaved{})
		s.Must(box.DropSnapshot{Snapshot: "m"})
	}
	for name, c := range map[string]struct {
		end       func(s scene, first rules.Claim)
		aDayLater string
	}{
		"saved at once": {saveAndDrop, ""},
		"refused":       {func(s scene, first rules.Claim) { s.Report(first, refusal) }, ""},
		"given up":      {func(s scene, _ rules.Claim) { s.Must(box.Remove{Box: "dev"}) }, again},
		"given up between attempts": {func(s scene, first rules.Claim) {
			s.Report(first, fault)
			s.Must(box.Remove{Box: "dev"})
		}, again},
		"saved by the next server": {func(s scene, _ rules.Claim) {
			s.Restart()
			saveAndDrop(s, s.take(box.ActionSnapshot))
		}, again},
		"found unchanged after a silence": {func(s scene, _ rules.Claim) {
			s.Pass(action.Lease)
			s.Finish(s.take(box.ActionSnapshot), &events.SnapshotSaved{SameAs: "earlier"})
		}, again},
		"left to the original of a restored server": {func(s scene, _ rules.Claim) {
			s.Must(box.Remove{Box: "dev"})
			s.work(box.ActionCleanup, nil)
			s.reincarnate(0)
		}, "cleanup.abandoned"},
	} {
		t.Run(name, func(t *testing.T) {
			s := empty(t).up(protocol.BootRequest{TTLMs: protocol.NoTTL})
			s.Must(conversation.Start{Request: protocol.StartConversationRequest{ConversationID: "c", Box: "dev"}})
			s.Finish(s.post("earlier"), &events.SnapshotSaved{})
			c.end(s, s.post("m"))
			after := func(d time.Duration) string {
				s.Clock.Advance(d)
				s.Settle()
				for _, claim := range s.Workers.TakeAll() {
					s.Finish(claim, &events.BoxRemoved{})
				}
				return s.Story()
			}
			after(0)
			want.Equal(t, []string{after(23 * time.Hour), after(time.Hour), after(48 * time.Hour)}, []string{"", c.aDayLater, ""})
			want.Equal(t, s.whyNoMark("earlier"), "")
		})
	}
}
