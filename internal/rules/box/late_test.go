package box_test

import (
	"fmt"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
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
