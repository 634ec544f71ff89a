package box_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/manifest"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

// up adds the running box "dev" to a scene.
func (s scene) up(r protocol.BootRequest) scene {
	r.Name = "dev"
	s.Must(boot("id1", r))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.Story()
	return s
}

func empty(t *testing.T) scene { return scene{testrig.New(t)} }

func (s scene) offer(providers map[string]events.Offer) scene {
	s.Must(node.Describe{Node: testrig.Node, NodeDescribed: events.NodeDescribed{Providers: providers}})
	return s
}

// reason returns what why says of one kind, having checked that each of its reasons cites an event of the box.
func (s scene) reason(kind string) (found protocol.Reason) {
	s.T.Helper()
	for _, reason := range s.Must(box.Why{Box: "dev"}).(protocol.Why).Reasons {
		want.Equal(s.T, s.Events(engine.Filter{After: reason.Position - 1})[0].Box, "id1")
		if reason.Kind == kind {
			found = reason
		}
	}
	return found
}

func TestVectorsLifecycle(t *testing.T) {
	type input struct {
		Spec  json.RawMessage
		Reuse bool
	}
	type policy struct {
		Teardown         string
		PauseAfterIdleMs *int64
	}
	vectors.Run(t, "lifecycle", func(t *testing.T, in input, wanted policy) {
		spec, err := manifest.FromJSON(in.Spec)
		want.NoError(t, err)
		var request protocol.BootRequest
		want.NoError(t, spec.Apply("/project", &request))
		if !in.Reuse {
			request.Holder = "h"
		}
		s := empty(t).up(request)
		s.Must(box.Attach{Box: "dev", Holder: "h"})
		described := s.Must(box.Detach{Box: "dev", Holder: "h"}).(protocol.Box)
		got := policy{map[string]string{box.ActionPause: "pause", box.ActionRemove: "kill"}[s.Workers.TakeAll()[0].Action.Kind], described.IdleMs}
		want.Equal(t, got, wanted)
	})
}

func TestAnIdleBoxPausesAndLookingIsNoActivity(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{IdleMs: new(int64(10_000)), Holder: "h"})
	s.Must(run("e1"))
	s.Pass(20 * time.Second)
	s.work(box.ActionExec, exited)
	s.Pass(9 * time.Second)
	s.Must(box.ReadWork{Box: "dev"})
	s.Must(box.Attach{Box: "dev", Holder: "h"})
	want.Equal(t, s.reason("idle").Due, s.Clock.Now().Add(time.Second))
	s.told("exec.requested exec.finished box.workspace_read box.attached")
	s.Pass(time.Second)
	s.work(box.ActionPause, &events.BoxPaused{})
	want.Contains(t, s.reason("state").Text, "idle for 10s")

	s.Must(run("e2"))
	s.work(box.ActionResume, &events.BoxResumed{Boot: "first"})
	s.work(box.ActionExec, exited)
	s.Pass(10 * time.Second)
	s.Report(s.take(box.ActionPause), refusal)
	s.Story()
	s.Pass(9 * time.Second)
	s.told("")
}

func TestWhyNamesTheDeadlineThatTheEngineActsOn(t *testing.T) {
	s := running(t, "one")
	s.Must(box.Attach{Box: "dev", Holder: "two", LeaseMs: 10_000})
	s.Must(box.Detach{Box: "dev", Holder: "one"})
	s.Pass(8 * time.Second)
	s.Must(box.Heartbeat{Box: "dev", Holder: "two"})
	s.Pass(9 * time.Second)
	holder := s.reason("holder")
	want.Equal(t, strings.HasPrefix(holder.Text, "two is attached") && strings.HasSuffix(holder.Text, "paused"), true)
	want.Equal(t, holder.Due, s.Clock.Now().Add(time.Second))
	s.Pass(time.Second)
	s.work(box.ActionPause, &events.BoxPaused{})
	want.Contains(t, s.reason("state").Text, "the lease of its last holder, two, ran out")

	s.Must(box.Remove{Box: "dev"})
	s.Report(s.take(box.ActionRemove), fault)
	want.Contains(t, s.reason("end").Text, "admin asked")
	want.Contains(t, s.reason("step").Text, "planted")
}

func TestAPauseFreezesCommandsAndASleepEndsThem(t *testing.T) {
	s := running(t, "")
	s.Must(run("e1"))
	s.Must(box.Power{Box: "dev", To: events.PowerPaused})
	s.work(box.ActionPause, &events.BoxPaused{})
	s.Must(box.Power{Box: "dev", To: events.PowerPaused})
	s.told("exec.requested box.wanted box.pause_requested box.paused")
	s.Must(box.Power{Box: "dev", To: events.PowerRestarted})
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.work(box.ActionResume, &events.BoxResumed{Boot: "second"})
	s.told("box.wanted box.sleep_requested box.slept exec.finished box.resume_requested box.resumed")
	want.Code(t, s.exec("e1").Error, protocol.CodeExecInterrupted)
}

func TestOnlyExtendAndALiveRunMoveTheLifetime(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{TTLMs: 10_000, Holder: "run", HolderExtends: true, IdleMs: new(int64(999_000))})
	s.Pass(10 * time.Second)
	s.Must(box.Detach{Box: "dev", Holder: "run"})
	s.Must(box.Extend{Box: "dev", ByMs: 5000})
	s.Refused(protocol.CodeInvalidRequest, box.Extend{Box: "dev", ByMs: (365 * 24 * time.Hour).Milliseconds()})
	s.Pass(time.Minute + 4*time.Second)
	s.told("box.extended box.detached box.closed box.pause_requested box.extended")
	s.Pass(time.Second)
	s.told("box.remove_requested")
}

func TestThePublishedEventThatAManifestNamesEndsTheBox(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{DestroyOn: "pier:night", Holder: "h"})
	s.Must(box.Publish{Type: "pier:night"})
	s.Must(box.Publish{Type: "turn-end", Box: "dev", Data: []byte(`[1]`)})
	s.Refused(protocol.CodeInvalidRequest, box.Publish{Type: "box.removed", Box: "dev"})
	s.Must(box.Publish{Type: "pier:night", Box: "dev"})
	s.told("pier:night turn-end pier:night box.remove_requested box.detached")
	want.Contains(t, s.reason("end").Text, "pier:night")
	s.WantEqualReplay()
}

func TestAManifestsLimitsBindCommands(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{TimeoutMs: 5000})
	want.Equal(t, s.Must(run("e1")).(protocol.Exec).TimeoutMs, 5000)
	s.Refused(protocol.CodeInvalidRequest, box.StartExec{ID: "e2", Box: "dev", Request: events.ExecRequested{TimeoutMs: 5001}})

	s = empty(t).up(protocol.BootRequest{ReadOnly: true})
	s.Refused(protocol.CodeReadOnly, run("e1"))
	s.Refused(protocol.CodeReadOnly, box.StartTransfer{ID: "t1", Box: "dev", Direction: events.IntoBox})
	s.Must(box.StartTransfer{ID: "t2", Box: "dev", Direction: events.OutOfBox})
}

func TestShapes(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{MemoryMB: 64, CPUs: 1})
	s.Must(box.Reshape{Box: "dev", MemoryMB: 128})
	s.Report(s.take(box.ActionShape), refusal)
	s.Must(box.Reshape{Box: "dev", CPUs: protocol.NoLimit})
	claim := s.take(box.ActionShape)
	s.Finish(claim, &events.BoxShaped{Shape: *claim.Brief.(box.Job).Box.Growing})
	want.Equal(t, s.box().Shape(), events.Shape{MemoryMB: 64})

	s.Must(box.Reshape{Box: "dev", CPUs: 2, NextRestart: true})
	s.Must(box.Reshape{Box: "dev", Forget: true})
	s.Must(box.Reshape{Box: "dev", MemoryMB: 32, NextRestart: true})
	s.Must(box.Reshape{Box: "dev", MemoryMB: 64})
	want.Equal(t, s.box().Shape(), events.Shape{MemoryMB: 64})
	s.Must(box.Power{Box: "dev", To: events.PowerRestarted})
	s.work(box.ActionSleep, &events.BoxSlept{})
	want.Equal(t, s.take(box.ActionResume).Brief.(box.Job).Box.Shape(), events.Shape{MemoryMB: 32})
}

func TestCapacityBindsBootsAndWakingsButNotRemovals(t *testing.T) {
	s := empty(t).offer(map[string]events.Offer{"local": {Capacity: events.Capacity{MemoryMB: 100}}}).up(protocol.BootRequest{MemoryMB: 64})
	_, err := s.Do(boot("id2", protocol.BootRequest{MemoryMB: 64}))
	refused := want.Code(t, err, protocol.CodeCapacity)
	want.Equal(t, *refused.Shortage, events.Shortage{Resource: "memoryMb", Requested: 64, Available: 36})
	want.Equal(t, refused.RetryAfterMs > 0, true)
	s.Refused(protocol.CodeCapacity, box.Reshape{Box: "dev", MemoryMB: 101})

	s.Must(box.Power{Box: "dev", To: events.PowerAsleep})
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.Must(boot("id2", protocol.BootRequest{MemoryMB: 64}))
	s.Refused(protocol.CodeCapacity, box.Attach{Box: "dev", Holder: "h"})
	s.Must(run("e1"))
	want.Code(t, s.exec("e1").Error, protocol.CodeCapacity)
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{})
}

func TestAQuotaRefusalMovesOnToTheNextProviderWithRoom(t *testing.T) {
	s := empty(t).offer(map[string]events.Offer{"local": {}, "large": {}, "small": {Capacity: events.Capacity{CPUs: 1}}})
	s.Must(boot("id1", protocol.BootRequest{Name: "dev", CPUs: 2, Fallbacks: []string{"small", "large"}}))
	quota := rules.Outcome{Err: protocol.Errorf(protocol.CodeQuotaExceeded, "pay", "planted")}
	s.Report(s.take(box.ActionBoot), quota)
	next := s.take(box.ActionBoot)
	want.Equal(t, next.Brief.(box.Job).Box.Spec.Provider, "large")
	s.Report(next, quota)
	s.told("node.described box.boot_requested box.fell_back box.fell_back box.boot_failed box.remove_requested")
}

func TestClosingDestroysWhereNothingCanPause(t *testing.T) {
	s := empty(t).offer(map[string]events.Offer{"local": {}}).up(protocol.BootRequest{IdleMs: new(int64(1000)), Holder: "h"})
	s.Pass(2 * time.Second)
	s.Must(box.Detach{Box: "dev", Holder: "h"})
	s.told("box.detached box.closed box.remove_requested")
	want.Equal(t, s.take(box.ActionRemove).Brief.(box.Job).Box.KeepsWork(), true)
}

func TestALostBoxDoesNotComeBackWhileItIsBeingDeleted(t *testing.T) {
	s := running(t, "")
	s.observe(&events.BoxGone{})
	lost, asleep := s.box(), &events.BoxObserved{State: string(protocol.BoxAsleep)}
	s.Must(box.Collect{Found: events.CleanupRequested{
		Kind: events.LitterBox, ID: lost.ID, Node: testrig.Node, Provider: "local", Incarnation: lost.Incarnation,
	}})
	s.observe(asleep)
	s.work(box.ActionCleanup, nil)
	s.told("box.gone cleanup.requested cleanup.done")
}
