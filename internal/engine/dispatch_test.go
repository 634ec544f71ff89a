package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

var passingFault = rules.Outcome{Err: protocol.Errorf(protocol.CodeProviderFailed, "wait", "planted"), Retryable: true}

func TestAnActionWaitsForAFreeWorker(t *testing.T) {
	rig := testrig.New(t)
	rig.Workers.SetBusy(true)
	rig.Must(boot("a"))
	rig.Restart()
	want.Equal(t, count(rig, "action.claimed"), 0)
	rig.Workers.SetBusy(false)
	rig.Settle()
	want.Equal(t, rig.Workers.Take(t, box.ActionBoot).Brief.(box.Job).Box.ID, "a")
}

func TestASilentWorkerIsSupersededAndItsResultDiscarded(t *testing.T) {
	rig := testrig.New(t)
	rig.Must(boot("a"))
	first := rig.Workers.Take(t, box.ActionBoot)
	rig.Pass(action.Lease - time.Second)
	position := status(rig).Position
	want.NoError(t, rig.Engine.Heartbeat(t.Context(), []rules.Action{first.Action}))
	rig.Pass(action.Lease - time.Second)
	want.Equal(t, status(rig).Position, position)

	rig.Pass(time.Second)
	second := rig.Workers.Take(t, box.ActionBoot)
	want.Equal(t, second.Action.Attempt, 2)
	want.Equal(t, rig.Workers.Revoked(first), true)
	want.Equal(t, rig.Report(first, rules.Outcome{Result: &events.BoxBooted{Boot: "stale"}}), false)
	rig.Finish(second, &events.BoxBooted{Boot: "fresh"})
	want.Equal(t, rig.Report(second, rules.Outcome{Result: &events.BoxBooted{Boot: "twice"}}), false)
	booted := rig.Events(engine.Filter{Type: "box.booted"})
	want.Equal(t, len(booted), 1)
	want.Contains(t, string(booted[0].Data), "fresh")
}

func TestARestartTakesUpAttemptsAtOnce(t *testing.T) {
	rig := testrig.New(t)
	rig.Must(boot("a"))
	rig.Restart()
	claim := rig.Workers.Take(t, box.ActionBoot)
	want.Equal(t, [2]int{claim.Action.Attempt, claim.Action.Failures}, [2]int{2, 0})
}

func TestRetriesBackOffToAStoredTime(t *testing.T) {
	rig := testrig.New(t)
	running(rig, "a")
	rig.Must(box.Remove{Box: "a"})
	var waits []time.Duration
	for attempt := range 12 {
		rig.Report(rig.Workers.Take(t, box.ActionRemove), passingFault)
		failed := rig.Events(engine.Filter{Type: "action.failed"})[attempt]
		payload, err := failed.Payload()
		want.NoError(t, err)
		waits = append(waits, payload.(*events.ActionFailed).RetryAt.Sub(failed.Time))
		if attempt == 5 {
			rig.Restart()
		}
		rig.Pass(waits[attempt] - time.Millisecond)
		want.Equal(t, len(rig.Workers.TakeAll()), 0)
		rig.Pass(time.Millisecond)
	}
	if waits[0] > 150*time.Millisecond || waits[4] <= waits[0] || waits[11] < 15*time.Second || waits[11] > 45*time.Second {
		t.Fatalf("the waits were %v", waits)
	}
}

func attached(t *testing.T) *testrig.Rig {
	rig := testrig.New(t)
	running(rig, "a")
	rig.Must(box.Attach{Box: "a", Holder: "h", LeaseMs: 10_000})
	rig.Story()
	return rig
}

func wantExpiryAfter(rig *testrig.Rig, d time.Duration) {
	rig.T.Helper()
	rig.Pass(d - time.Millisecond)
	want.Equal(rig.T, rig.Story(), "")
	rig.Pass(time.Millisecond)
	want.Contains(rig.T, rig.Story(), "box.detached")
}

func TestLeases(t *testing.T) {
	t.Run("end on time", func(t *testing.T) { wantExpiryAfter(attached(t), 10*time.Second) })
	t.Run("are renewed by heartbeats outside the log", func(t *testing.T) {
		rig := attached(t)
		commit := status(rig).Commit
		for range 3 {
			rig.Pass(8 * time.Second)
			rig.Must(box.Heartbeat{Box: "a", Holder: "h"})
		}
		want.Equal(t, status(rig).Commit, commit)
		wantExpiryAfter(rig, 10*time.Second)
	})
	t.Run("get one period after downtime", func(t *testing.T) {
		rig := attached(t)
		rig.Stop()
		rig.Clock.Advance(time.Hour)
		rig.Start()
		wantExpiryAfter(rig, 10*time.Second)
	})
	t.Run("get one period after a suspend", func(t *testing.T) {
		rig := attached(t)
		rig.Clock.Advance(time.Hour)
		rig.Settle()
		wantExpiryAfter(rig, 10*time.Second)
	})
	t.Run("still end after the clock was set back", func(t *testing.T) {
		rig := attached(t)
		rig.Clock.Advance(-time.Hour)
		rig.Settle()
		rig.Pass(20 * time.Second)
		want.Contains(t, rig.Story(), "box.detached")
	})
}

func TestADeadlineThatPassedInDowntimeFiresAtTheStart(t *testing.T) {
	rig := attached(t)
	rig.Stop()
	rig.Clock.Advance(25 * time.Hour)
	rig.Start()
	want.Equal(t, rig.Story(), "box.remove_requested box.detached")
}

func TestAnAttemptIsToldToStopOnlyIfWhatSupersedesItWasStored(t *testing.T) {
	rig, log := newFaultyRig(t)
	for i, stored := range []bool{false, true} {
		id := fmt.Sprint("b", i)
		rig.Must(boot(id))
		attempt := rig.Workers.Take(t, box.ActionBoot)
		var late func() error
		log.nextAppendWith(func(store func() error) error {
			late = store
			return engine.ErrNoSpace
		})
		rig.Refused(protocol.CodeDiskFull, box.Remove{Box: id})
		if stored {
			want.NoError(t, late())
		}
		rig.Must(boot(id + "next"))
		want.Equal(t, rig.Workers.Revoked(attempt), stored)
		// Its claim may have the position of one that was given up.
		want.Equal(t, rig.Workers.Revoked(rig.Workers.Take(t, box.ActionBoot)), false)
	}
}
