package engine_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// together makes the commands wait for the sequencer at the same time, and returns their errors.
func together(rig *testrig.Rig, commands ...rules.Command) []error {
	held, release := make(chan struct{}), make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		_, _ = rig.Do(decider(func(*state.View, rules.Call) (rules.Decision, error) {
			close(held)
			<-release
			return rules.Decision{}, nil
		}))
	})
	<-held
	errs := make([]error, len(commands))
	for i, command := range commands {
		if i >= engine.QueueLimit {
			_, errs[i] = rig.Do(command)
			continue
		}
		group.Go(func() { _, errs[i] = rig.Do(command) })
		for rig.Engine.Waiting() <= i {
			runtime.Gosched()
		}
	}
	close(release)
	group.Wait()
	return errs
}

func emitting(payloads ...events.Payload) decider {
	return func(*state.View, rules.Call) (decision rules.Decision, _ error) {
		for _, payload := range payloads {
			decision.Events = append(decision.Events, rules.NewEvent{Subject: "note/1", Payload: payload})
		}
		return decision, nil
	}
}

func bulky(n, size int) decider {
	payloads := make([]events.Payload, n)
	for i := range payloads {
		payloads[i] = &events.BoxBooted{Boot: strings.Repeat("x", size)}
	}
	return emitting(payloads...)
}

func TestStoredCommitsFormAChain(t *testing.T) {
	rig := testrig.New(t)
	running(rig, "a")
	rig.Clock.Advance(-time.Hour)
	running(rig, "b")
	rig.Restart()
	rig.Must(box.Remove{Box: "a"})

	var previous string
	var position uint64
	var at time.Time
	revisions, ids := map[string]uint64{}, map[string]bool{}
	for i, record := range allRecords(t, rig.Config.Log) {
		var commit events.Commit
		want.NoError(t, json.Unmarshal(record.Stored, &commit))
		want.Equal(t, commit.Number, uint64(i+1))
		want.Equal(t, commit.Previous, previous)
		sum := sha256.Sum256(record.Stored)
		previous = hex.EncodeToString(sum[:])
		for _, event := range commit.Events {
			position++
			revisions[event.Subject]++
			want.Equal(t, event.Position, position)
			want.Equal(t, event.Revision, revisions[event.Subject])
			if event.Time.Before(at) || event.Cause >= event.Position || ids[event.ID] || len(event.ID) != 26 {
				t.Fatalf("bad time, cause or id: %+v", event)
			}
			at, ids[event.ID] = event.Time, true
		}
	}
	want.Equal(t, status(rig).Position, position)
	want.Equal(t, status(rig).Epoch, 2)
}

func TestWaitingCommandsShareOneCommitAndSeeEachOther(t *testing.T) {
	rig := testrig.New(t)
	before := status(rig).Commit
	twin := boot("other")
	twin.Request.Name = "a"
	errs := together(rig, boot("a"), twin, boot("b"), box.Attach{Box: "b", Holder: "h"})
	want.Code(t, errs[1], protocol.CodeNameInUse)
	want.NoError(t, errors.Join(errs[0], errs[2], errs[3]))
	want.Equal(t, status(rig).Commit, before+1)
	want.Equal(t, rig.Story(), "box.boot_requested box.boot_requested box.attached")
}

func TestAFailedCommandLeavesNoTraceInItsCommit(t *testing.T) {
	rig := testrig.New(t)
	oversized := decider(func(v *state.View, call rules.Call) (rules.Decision, error) {
		decision, err := boot("half").Decide(v, call)
		tail, _ := bulky(1, events.MaxEventSize)(v, call)
		decision.Events = append(decision.Events, tail.Events...)
		return decision, err
	})
	panicking := decider(func(v *state.View, call rules.Call) (rules.Decision, error) {
		decision, err := boot("broken").Decide(v, call)
		decision.Answer = func(*state.View) any { panic("planted") }
		return decision, err
	})
	errs := together(rig, boot("a"), oversized, panicking, bulky(10, 60<<10), boot("z"))
	want.NoError(t, errors.Join(errs[0], errs[4]))
	want.Code(t, errs[1], protocol.CodeRequestTooLarge)
	want.Contains(t, errs[2].Error(), "planted")
	want.Code(t, errs[3], protocol.CodeRequestTooLarge)
	want.Equal(t, boxIDs(rig), []string{"a", "z"})
	want.Equal(t, len(rig.Workers.TakeAll()), 2)
	rig.WantEqualReplay()
}

func TestCommitsCloseAtTheirLimitBetweenCommands(t *testing.T) {
	rig := testrig.New(t)
	commands := make([]rules.Command, 9)
	for i := range commands {
		commands[i] = bulky(3, 60<<10)
	}
	want.NoError(t, errors.Join(together(rig, commands...)...))
	stored := 0
	for _, record := range allRecords(t, rig.Config.Log)[1:] {
		var commit events.Commit
		want.NoError(t, json.Unmarshal(record.Stored, &commit))
		if len(record.Stored) > events.MaxCommitSize || len(commit.Events)%3 != 0 {
			t.Fatalf("commit %d has %d bytes and %d events", commit.Number, len(record.Stored), len(commit.Events))
		}
		stored += len(commit.Events)
	}
	want.Equal(t, stored, 27)
}

func TestAFullQueueTurnsCallersAway(t *testing.T) {
	rig := testrig.New(t)
	commands := make([]rules.Command, engine.QueueLimit+1)
	for i := range commands {
		commands[i] = emitting()
	}
	errs := together(rig, commands...)
	want.NoError(t, errors.Join(errs[:engine.QueueLimit]...))
	if want.Code(t, errs[engine.QueueLimit], protocol.CodeOverloaded).RetryAfterMs <= 0 {
		t.Fatal("the refusal gives no time to try again")
	}
}

func TestALostAcknowledgementStoresOnce(t *testing.T) {
	lost := errors.New("timeout")
	for name, fault := range map[string]func(log *faultyLog, store func() error) error{
		"stored":     func(_ *faultyLog, store func() error) error { return errors.Join(store(), lost) },
		"not stored": func(*faultyLog, func() error) error { return lost },
		"stored late": func(log *faultyLog, first func() error) error {
			log.nextAppendWith(func(second func() error) error { return errors.Join(first(), second()) })
			return lost
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig, log := newFaultyRig(t)
			log.nextAppendWith(func(store func() error) error { return fault(log, store) })
			rig.Must(boot("a"))
			want.Equal(t, rig.Story(), "box.boot_requested")
			want.Equal(t, len(rig.Workers.TakeAll()), 1)
			rig.WantEqualReplay()
		})
	}
}

func TestNothingActsOnACommitThatWasNotStored(t *testing.T) {
	for code, failure := range map[protocol.Code]error{protocol.CodeUnavailable: errors.New("down"), protocol.CodeDiskFull: engine.ErrNoSpace} {
		rig, log := newFaultyRig(t)
		log.appendWith(func(func() error) error { return failure })
		rig.Refused(code, boot("a"))
		want.Equal(t, len(rig.Workers.TakeAll()), 0)
		want.Equal(t, rig.Workers.Reserved(), 0)
		want.Equal(t, boxIDs(rig), nil)

		log.appendWith(nil)
		rig.Must(boot("b"))
		want.Equal(t, boxIDs(rig), []string{"b"})
		rig.WantEqualReplay()
	}
}

func TestACommitThatLandsAfterItWasGivenUpIsTakenIn(t *testing.T) {
	rig, log := newFaultyRig(t)
	var late func() error
	log.appendWith(func(store func() error) error {
		late = store
		return errors.New("timeout")
	})
	rig.Refused(protocol.CodeUnavailable, boot("a"))
	log.appendWith(nil)
	want.NoError(t, late())

	rig.Refused(protocol.CodeNameInUse, boot("a"))
	// Its claim never reached the worker, so the lease gives the action out again.
	rig.Pass(31 * time.Second)
	want.Equal(t, rig.Workers.Take(t, box.ActionBoot).Action.Attempt, 2)
	rig.WantEqualReplay()
}

func TestADeposedEngineIsFencedAndStillReadsFresh(t *testing.T) {
	first := testrig.New(t)
	first.Must(boot("a"))
	second := testrig.On(t, first.Config.Log)
	second.Start()
	second.Must(box.Remove{Box: "a"})
	second.Must(boot("b"))

	// By its own rows the first would refuse this one, and take the next.
	first.Refused(protocol.CodeUnavailable, boot("a"))
	first.Refused(protocol.CodeUnavailable, boot("b"))
	second.Must(boot("c"))
	want.Equal(t, boxIDs(first), []string{"a", "b", "c"})
	first.WantEqualReplay()
}

func TestEnginesThatFightForTheLeadLoseAndDoubleNothing(t *testing.T) {
	const each = 20
	log := testrig.NewLog(t)
	rigs := []*testrig.Rig{testrig.On(t, log), testrig.On(t, log), testrig.On(t, log)}
	var group sync.WaitGroup
	for n, rig := range rigs {
		want.NoError(t, rig.Open())
		rig.Workers.SetBusy(true)
		group.Go(func() {
			for i := 0; i < each; {
				name := fmt.Sprintf("n%di%d", n, i)
				_, err := engine.Do[protocol.Box](t.Context(), rig.Engine, engine.Request{Actor: testrig.Actor, Command: boot(name), Key: name, Digests: []string{"d"}})
				switch {
				case err == nil:
					i++
				case protocol.CodeOf(err) == protocol.CodeUnavailable:
					_ = rig.Engine.Lead(t.Context())
				default:
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	for _, rig := range rigs {
		want.Equal(t, count(rig, "box.boot_requested"), each*len(rigs))
		rig.WantEqualReplay()
	}
}

func TestLowDiskAdmitsOnlyWhatEndsSomething(t *testing.T) {
	rig := testrig.New(t)
	running(rig, "a")
	rig.Config.LowDisk = func() error { return protocol.Errorf(protocol.CodeDiskFull, "free some", "nearly full") }
	rig.Restart()
	rig.Refused(protocol.CodeDiskFull, boot("b"))
	rig.Must(box.Remove{Box: "a"})
	rig.Finish(rig.Workers.Take(t, box.ActionRemove), &events.BoxRemoved{})
	want.Equal(t, count(rig, "box.removed"), 1)
}

func TestRequestKeys(t *testing.T) {
	rig := testrig.New(t)
	running(rig, "a")
	rig.Enrol("ana", events.RoleAdmin)
	rig.Enrol("bo", events.RoleAdmin)
	keyed := func(actor, key string, command rules.Command, digests ...string) (protocol.Box, error) {
		return engine.Do[protocol.Box](t.Context(), rig.Engine, engine.Request{Actor: actor, Command: command, Key: key, Digests: digests})
	}
	attach, detach := box.Attach{Box: "a", Holder: "h", LeaseMs: (72 * time.Hour).Milliseconds()}, box.Detach{Box: "a", Holder: "h"}

	_, err := keyed("ana", "no-op", detach, "detach")
	want.NoError(t, err)
	_, err = keyed("ana", "refused", box.Attach{Box: "nobody", Holder: "h"}, "x")
	want.Code(t, err, protocol.CodeBoxNotFound)
	first, err := keyed("ana", "refused", attach, "attach")
	want.NoError(t, err)

	rig.Restart()
	rig.Clock.Advance(23 * time.Hour) // into the next day's rows
	rig.Story()
	again, err := keyed("ana", "refused", attach, "today's digest", "attach")
	want.NoError(t, err)
	want.Equal(t, again, first)
	_, err = keyed("ana", "no-op", detach, "detach")
	want.NoError(t, err)
	_, err = keyed("ana", "refused", detach, "detach")
	want.Code(t, err, protocol.CodeRequestKeyReused)
	want.Equal(t, rig.Story(), "")

	_, err = keyed("bo", "refused", attach, "attach")
	want.NoError(t, err)
	want.Equal(t, rig.Story(), "box.attached")

	rig.Clock.Advance(time.Hour)
	_, err = keyed("ana", "refused", boot("b"), "boot")
	want.NoError(t, err)
	rig.Clock.Advance(72 * time.Hour)
	rig.Must(boot("c"))
	rig.WantEqualReplay()
}
