package box_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func conversing(t *testing.T) scene {
	s := running(t, "")
	s.Must(conversation.Start{Request: protocol.StartConversationRequest{ConversationID: "c", Box: "dev"}})
	return s
}

func (s scene) post(mark string) rules.Claim {
	s.Must(conversation.Post{ID: "c", Mark: mark})
	return s.take(box.ActionSnapshot)
}

func (s scene) whyNoMark(id string) (whyNot string) {
	s.Read(func(v *state.View) { _, whyNot = box.FindMark(v, id) })
	return whyNot
}

func TestACommandWaitsForTheMarksBeforeItHoweverTheyEnd(t *testing.T) {
	s := conversing(t)
	before := s.post("m1")
	s.Must(run("e1"))
	want.Equal(t, len(s.Workers.TakeAll()), 0)
	after := s.post("m2")
	s.Report(before, rules.Outcome{Err: protocol.Errorf(protocol.CodeDiskFull, "free some", "no room")})
	want.Equal(t, s.take(box.ActionExec).Action.Subject, box.ExecSubject("e1"))
	s.Finish(after, &events.SnapshotSaved{})
	want.Equal(t, []string{s.whyNoMark("m1"), s.whyNoMark("m2")}, []string{"it could not be made: no room", ""})
}

func TestAMarkDoesNotRestOnOneThatHasGone(t *testing.T) {
	s := conversing(t)
	s.Finish(s.post("m1"), &events.SnapshotSaved{})
	second := s.post("m2")
	want.Equal(t, second.Brief.(box.Job).EarlierMark, "m1")
	s.Must(box.DropSnapshot{Snapshot: "m1"})
	s.Finish(second, &events.SnapshotSaved{SameAs: "m1"})
	want.Contains(t, s.whyNoMark("m2"), "went meanwhile")
	want.Contains(t, s.whyNoMark("m1"), "deleted")
}

func TestLowDiskTakesMarksBeforeRestorePoints(t *testing.T) {
	s := conversing(t)
	s.Must(boot("id2", protocol.BootRequest{}))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.removeChanged("id2")
	s.Finish(s.post("m1"), &events.SnapshotSaved{})
	reclaim := box.Reclaim{Node: testrig.Node}
	want.Equal(t, []any{s.Must(reclaim), s.Must(reclaim), s.Must(reclaim)}, []any{"m1", "id2-0", nil})
}

func TestOnlyABaseThatNoBoxWasMadeOfExpires(t *testing.T) {
	s := conversing(t)
	start := conversation.Start{NewBox: "id2", Request: protocol.StartConversationRequest{
		ConversationID: "f", Isolated: true, FreshOf: &protocol.FreshOf{ConversationID: "c", Kind: "ask"},
	}}
	for _, start.Copy = range []string{"unused", "used"} {
		s.Must(conversation.Prepare{Start: start})
		s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	}
	s.Must(start)
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.removeChanged("id2")
	s.Clock.Advance(25 * time.Hour)
	s.Settle()
	want.Equal(t, []string{s.whyNoMark("unused"), s.whyNoMark("used")}, []string{"it has expired", ""})
	s.Clock.Advance(30 * 24 * time.Hour) // and with it the restore point
	s.Settle()
	want.Contains(t, s.whyNoMark("used"), "deleted")
	s.WantEqualReplay()
}

func TestARestorePointThatWasMergedStillExpires(t *testing.T) {
	s := conversing(t)
	start := conversation.Start{NewBox: "id2", Copy: "base", Request: protocol.StartConversationRequest{
		ConversationID: "f", Isolated: true, FreshOf: &protocol.FreshOf{ConversationID: "c", Kind: "ask"},
	}}
	s.Must(conversation.Prepare{Start: start})
	s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	s.Must(start)
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.removeChanged("id2")
	s.Must(box.FinishMerge{Merge: s.Must(conversation.BeginApply{ID: "f"}).(box.Merge)})
	want.Equal(t, []string{s.whyNoMark("base"), s.whyNoMark("id2-0")}, []string{"it has been deleted", ""})
	s.Clock.Advance(31 * 24 * time.Hour)
	s.Settle()
	want.Equal(t, s.whyNoMark("id2-0"), "it has expired")
	s.WantEqualReplay()
}
