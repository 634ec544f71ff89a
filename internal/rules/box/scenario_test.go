package box_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// scene is a rig with one box, "dev".
type scene struct{ *testrig.Rig }

var (
	exited  = &events.ExecFinished{ExitCode: new(0)}
	refusal = rules.Outcome{Err: protocol.Errorf(protocol.CodeCannotEnforce, "ask for less", "planted")}
	fault   = rules.Outcome{Err: protocol.Errorf(protocol.CodeProviderFailed, "wait", "planted"), Retryable: true}
)

func boot(id string, r protocol.BootRequest) box.Boot {
	r.Provider = "local"
	return box.Boot{ID: id, Node: testrig.Node, Request: r}
}

func booting(t *testing.T, holder string) scene {
	s := scene{testrig.New(t)}
	s.Must(boot("id1", protocol.BootRequest{Name: "dev", Holder: holder}))
	s.Story()
	return s
}

func running(t *testing.T, holder string) scene {
	s := booting(t, holder)
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.told("box.booted")
	return s
}

func paused(t *testing.T) scene {
	s := running(t, "")
	s.Must(box.Attach{Box: "dev", Holder: "guest"})
	s.Must(box.Detach{Box: "dev", Holder: "guest"})
	s.work(box.ActionPause, &events.BoxPaused{})
	s.told("box.attached box.detached box.closed box.pause_requested box.paused")
	return s
}

func (s scene) take(kind string) rules.Claim {
	s.T.Helper()
	return s.Workers.Take(s.T, kind)
}

func (s scene) work(kind string, result events.Payload) {
	s.T.Helper()
	s.Finish(s.take(kind), result)
}

func (s scene) told(story string) {
	s.T.Helper()
	want.Equal(s.T, s.Story(), story)
}

func (s scene) resolve(ref string) (row box.Box, err error) {
	s.Read(func(v *state.View) { row, err = box.Reach(v, testrig.Actor, ref, box.MayShow) })
	return row, err
}

func (s scene) box() box.Box {
	row, err := s.resolve("dev")
	want.NoError(s.T, err)
	return row
}

func (s scene) exec(id string) (exec protocol.Exec) {
	s.Read(func(v *state.View) {
		row, _ := box.Execs.Get(v, id)
		exec = row.Describe()
	})
	return exec
}

func (s scene) observe(finding events.Payload) {
	s.Must(box.Observe{Box: "id1", Changed: s.box().Changed, Finding: finding})
}

func run(id string) box.StartExec { return box.StartExec{ID: id, Box: "dev"} }

func TestOnlyTheLastDetachClosesABoxAndAfterItsCommands(t *testing.T) {
	s := running(t, "owner")
	s.Must(box.Attach{Box: "dev", Holder: "guest"})
	s.Must(run("e1"))
	s.Must(box.Detach{Box: "dev", Holder: "guest"})
	s.Must(box.Detach{Box: "dev", Holder: "guest"})
	s.told("box.attached exec.requested box.detached")
	s.Must(box.Detach{Box: "dev", Holder: "owner"})
	s.told("box.detached box.closed")
	s.work(box.ActionExec, exited)
	s.work(box.ActionRemove, &events.BoxRemoved{})
	s.told("exec.finished box.remove_requested box.removed")
	s.Refused(protocol.CodeBoxRemoved, run("e2"))
}

func TestAttachingWhileABoxClosesKeepsIt(t *testing.T) {
	s := running(t, "owner")
	s.Must(run("e1"))
	s.Must(box.Detach{Box: "dev", Holder: "owner"})
	s.Must(box.Attach{Box: "dev", Holder: "late"})
	s.work(box.ActionExec, exited)
	s.told("exec.requested box.detached box.closed box.attached exec.finished")
}

func TestAHolderWhoJoinedDestroysOnlyWhenAskedTo(t *testing.T) {
	s := paused(t)
	s.Must(box.Attach{Box: "dev", Holder: "guest"})
	s.work(box.ActionResume, &events.BoxResumed{Boot: "first"})
	s.Must(box.Detach{Box: "dev", Holder: "guest", Remove: true})
	s.told("box.attached box.resume_requested box.resumed box.detached box.closed box.remove_requested")
}

func TestAttachingAgainRenewsTheLease(t *testing.T) {
	s := running(t, "")
	s.Must(box.Attach{Box: "dev", Holder: "h", LeaseMs: 10_000})
	s.Pass(8 * time.Second)
	s.Must(box.Attach{Box: "dev", Holder: "h"})
	s.Pass(8 * time.Second)
	s.told("box.attached box.attached")
	want.Equal(t, len(s.box().Attachments), 1)
	s.Pass(2 * time.Second)
	s.told("box.detached box.closed box.pause_requested")
	s.Refused(protocol.CodeNotAttached, box.Heartbeat{Box: "dev", Holder: "h"})
}

func TestAVanishedHolderHasItsCommandEndedFirst(t *testing.T) {
	s := running(t, "run")
	s.Must(box.Attach{Box: "dev", Holder: "run", LeaseMs: 5000})
	s.Must(box.StartExec{ID: "e1", Box: "dev", Request: events.ExecRequested{Holder: "run"}})
	s.Story()
	s.Pass(5 * time.Second)
	s.told("exec.cancel_requested box.detached box.closed")
	want.Equal(t, s.take(box.ActionCancel).Brief.(box.Job).Exec.Cancel.Abandon, true)
	s.work(box.ActionExec, &events.ExecFinished{Signal: 15})
	s.told("exec.finished box.remove_requested")
}

func TestAStreamedCommandEndsWhenItsClientStaysAway(t *testing.T) {
	s := running(t, "")
	s.Must(box.StartExec{ID: "e1", Box: "dev", Request: events.ExecRequested{LeaseMs: 10_000}})
	s.Pass(8 * time.Second)
	s.Must(box.ExecHeartbeat{Exec: "e1"})
	s.Pass(8 * time.Second)
	s.told("exec.requested")
	s.Pass(2 * time.Second)
	s.told("exec.cancel_requested")
}

func TestCommandsWaitForTheBoxAndThenRunSideBySide(t *testing.T) {
	s := paused(t)
	s.Must(run("e1"))
	s.Must(run("e2"))
	s.Must(run("e3"))
	s.Must(box.CancelExec{Exec: "e3", Signal: 2})
	s.told("exec.requested box.resume_requested exec.requested exec.requested exec.cancel_requested exec.finished")
	want.Equal(t, s.exec("e1").State, protocol.ExecWaiting)
	want.Equal(t, s.exec("e3").Signal, 2)
	s.work(box.ActionResume, &events.BoxResumed{Boot: "second"})
	claims := s.Workers.TakeAll()
	want.Equal(t, len(claims), 2)
	want.Equal(t, claims[0].Action.Fence, "second")
}

func TestACommandIsGivenToAnotherBootOnlyIfItSurelyNeverStarted(t *testing.T) {
	s := running(t, "")
	s.Must(run("never"))
	s.Must(run("maybe"))
	s.work(box.ActionExec, &events.ExecDeferred{})
	s.work(box.ActionExec, &events.BoxObserved{State: "asleep"})
	s.work(box.ActionResume, &events.BoxResumed{Boot: "second"})
	claims := s.Workers.TakeAll()
	want.Equal(t, len(claims), 1)
	want.Equal(t, claims[0].Brief.(box.Job).Exec.ID, "never")
	want.Code(t, s.exec("maybe").Error, protocol.CodeExecOutcomeUnknown)
}

func TestAFailedWakingFailsWhatWaitsAndKeepsTheBox(t *testing.T) {
	s := paused(t)
	s.Must(run("e1"))
	s.Report(s.take(box.ActionResume), refusal)
	s.told("exec.requested box.resume_requested box.resume_failed exec.finished")
	want.Code(t, s.exec("e1").Error, protocol.CodeCannotEnforce)
	want.Equal(t, s.box().State, protocol.BoxPaused)
}

func TestRemovalSupersedesAllAndNeverResumes(t *testing.T) {
	s := running(t, "owner")
	s.Must(run("e1"))
	command := s.take(box.ActionExec)
	s.Refused(protocol.CodeBoxInUse, box.Remove{Box: "dev"})
	s.Must(box.Remove{Box: "dev", Force: true})
	s.Must(box.Remove{Box: "dev"})
	s.told("exec.requested box.remove_requested exec.finished box.detached")
	want.Equal(t, s.Workers.Revoked(command), true)
	want.Code(t, s.exec("e1").Error, protocol.CodeBoxRemoved)

	s = paused(t)
	s.Must(box.Remove{Box: "dev"})
	s.told("box.remove_requested")
}

func TestABootThatOutlastsItsRemovalIsRemovedToo(t *testing.T) {
	s := booting(t, "")
	late := s.take(box.ActionBoot)
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{})
	s.Report(late, rules.Outcome{Result: &events.BoxBooted{Boot: "late"}})
	s.work(box.ActionCleanup, nil)
	s.told("box.remove_requested box.removed cleanup.requested cleanup.done")
	want.Equal(t, s.box().State, protocol.BoxRemoved)
}

func TestABootThatKeepsFailingIsGivenUpAndCleanedAway(t *testing.T) {
	s := booting(t, "owner")
	for range 4 {
		s.told("")
		s.Report(s.take(box.ActionBoot), fault)
		s.Pass(2 * time.Second)
	}
	s.work(box.ActionRemove, &events.BoxRemoved{})
	s.told("box.boot_failed box.remove_requested box.detached box.removed")
	want.Equal(t, s.box().State, protocol.BoxFailed)
	s.Refused(protocol.CodeBoxFailed, run("e1"))
}

func TestTheLifetimeCoversAPausedBox(t *testing.T) {
	s := paused(t)
	s.Must(boot("id2", protocol.BootRequest{TTLMs: protocol.NoTTL}))
	s.Story()
	s.Clock.Advance(24 * time.Hour)
	s.told("box.remove_requested")
	s.Refused(protocol.CodeBoxExpired, run("e1"))
}

func TestProbes(t *testing.T) {
	s := running(t, "owner")
	stale := s.box().Changed
	s.observe(&events.BoxObserved{State: "running", Boot: "first"})
	s.told("")
	s.observe(&events.BoxObserved{State: "unknown"})
	s.Must(box.Observe{Box: "id1", Changed: stale, Finding: &events.BoxGone{}})
	want.Equal(t, s.box().State, protocol.BoxUnknown)
	s.observe(&events.BoxGone{})
	s.told("box.observed box.gone box.detached")
	s.Refused(protocol.CodeBoxGone, run("e1"))
	s.Must(box.Remove{Box: "dev"})
	s.told("")
}

func TestATransferHoldsTheBoxUntilItEndsOrFallsSilent(t *testing.T) {
	s := running(t, "owner")
	s.Must(box.StartTransfer{ID: "t1", Box: "dev", Direction: events.IntoBox})
	s.Must(box.Detach{Box: "dev", Holder: "owner"})
	s.told("transfer.started box.detached box.closed")
	s.Pass(box.StreamLease)
	s.Must(box.FinishTransfer{ID: "t1"})
	s.told("transfer.finished box.remove_requested")
}

func TestNamesAndPrefixes(t *testing.T) {
	s := running(t, "")
	s.Refused(protocol.CodeNameInUse, boot("id2", protocol.BootRequest{Name: "dev"}))
	s.Refused(protocol.CodeCannotEnforce, boot("id2", protocol.BootRequest{Name: "dev", Reuse: true, MemoryMB: 64}))
	want.Equal(t, s.Must(boot("id2", protocol.BootRequest{Name: "dev", Reuse: true})).(protocol.Box).ID, "id1")
	s.Must(box.Remove{Box: "i"})
	want.Equal(t, s.box().ID, "id1")
	s.Must(boot("id2", protocol.BootRequest{Name: "dev"}))
	want.Equal(t, s.box().ID, "id2")
	for ref, code := range map[string]protocol.Code{"id": protocol.CodeBoxAmbiguous, "de": protocol.CodeBoxNotFound, "": protocol.CodeInvalidRequest} {
		_, err := s.resolve(ref)
		want.Code(t, err, code)
	}
}

func TestABoxHasEightSnapshotsUnderWay(t *testing.T) {
	s := running(t, "")
	take := func(id any) rules.Command {
		return box.TakeSnapshot{ID: fmt.Sprint(id), Request: protocol.SnapshotRequest{Box: "dev"}}
	}
	for i := range 8 {
		s.Must(take(i))
	}
	s.Refused(protocol.CodeLimitReached, take("one more"))
	s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	s.Must(take("one more"))
}

func TestABoxHasRoomForSoMuch(t *testing.T) {
	s := booting(t, "")
	for limit, commands := range map[int][]func(id string) rules.Command{
		256: {func(id string) rules.Command { return run(id) }},
		64: {
			func(id string) rules.Command { return box.Attach{Box: "dev", Holder: id} },
			func(id string) rules.Command { return box.StartTransfer{ID: id, Box: "dev"} },
		},
	} {
		for _, command := range commands {
			for i := range limit {
				s.Must(command(fmt.Sprint(i)))
			}
			s.Refused(protocol.CodeLimitReached, command("one more"))
		}
	}
	s.Must(box.Remove{Box: "dev", Force: true})
	want.Equal(t, s.box().Busy(), false)
}
