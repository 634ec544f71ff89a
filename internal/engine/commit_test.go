package engine_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

const crowd = 10

// duringABusyAppend boots a crowd in one commit. Its append waits until ahead has been decided, and then ends as end says.
func duringABusyAppend(rig *testrig.Rig, log *faultyLog, ahead rules.Command, end func(store func() error) error) (boots []error, aheadErr error) {
	var later sync.WaitGroup
	log.nextAppendWith(func(store func() error) error {
		decided := make(chan struct{})
		signal := sync.OnceFunc(func() { close(decided) })
		later.Go(func() {
			_, aheadErr = rig.Do(decider(func(v *state.View, call rules.Call) (rules.Decision, error) {
				defer signal()
				return ahead.Decide(v, call)
			}))
		})
		<-decided
		return end(store)
	})
	commands := make([]rules.Command, crowd)
	for i := range commands {
		commands[i] = boot(fmt.Sprint("b", i))
	}
	boots = together(rig, commands...)
	later.Wait()
	return boots, aheadErr
}

func TestTheNextCommitIsDecidedDuringAnAppendAndNobodySeesEitherEarly(t *testing.T) {
	rig, log := newFaultyRig(t)
	var seenEarly bool
	var earlyErr error
	boots, err := duringABusyAppend(rig, log, box.Remove{Box: "b0"}, func(store func() error) error {
		earlyErr = rig.Engine.ReadLocal(t.Context(), func(v *state.View) error {
			_, seenEarly = box.Boxes.Get(v, "b0")
			return nil
		})
		log.nextAppendWith(func(store func() error) error {
			earlyErr = errors.Join(earlyErr, rig.Engine.ReadLocal(t.Context(), func(v *state.View) error {
				row, _ := box.Boxes.Get(v, "b0")
				seenEarly = seenEarly || row.State != protocol.BoxBooting || rig.Workers.Revoked(rig.Workers.TakeAll()[0])
				return nil
			}))
			return store()
		})
		return store()
	})
	want.NoError(t, errors.Join(append(boots, err, earlyErr)...))
	want.Equal(t, seenEarly, false)
	want.Equal(t, count(rig, "box.remove_requested"), 1)
	rig.WantEqualReplay()
}

func TestWhatWasDecidedAheadOfAFailedAppendIsDecidedAgain(t *testing.T) {
	for ahead, code := range map[rules.Command]protocol.Code{
		box.Attach{Box: "b0", Holder: "h"}: protocol.CodeBoxNotFound, // which it had been granted
		new(boot("b0")):                    "",                       // which it had been refused
	} {
		rig, log := newFaultyRig(t)
		boots, err := duringABusyAppend(rig, log, ahead, func(func() error) error { return engine.ErrNoSpace })
		for _, err := range boots {
			want.Code(t, err, protocol.CodeDiskFull)
		}
		want.Equal(t, protocol.CodeOf(err), code)
		want.Equal(t, count(rig, "box.attached"), 0)
		want.Equal(t, len(rig.Workers.TakeAll()), len(boxIDs(rig)))
		want.Equal(t, rig.Workers.Reserved(), 0)
		rig.WantEqualReplay()
	}
}

func TestAnEngineThatIsDeposedDuringAnAppendKeepsNeitherCommit(t *testing.T) {
	rig, log := newFaultyRig(t)
	successor := testrig.On(t, log.Log)
	want.NoError(t, successor.Open())
	boots, err := duringABusyAppend(rig, log, boot("late"), func(store func() error) error {
		return errors.Join(successor.Engine.Lead(t.Context()), store())
	})
	for _, err := range append(boots, err) {
		want.Code(t, err, protocol.CodeUnavailable)
	}
	want.Equal(t, boxIDs(rig), nil)
	rig.WantEqualReplay()
}

func TestBusyCallersLoseAndDoubleNothingThroughFailedAppends(t *testing.T) {
	const callers, each = 40, 10
	rig, log := newFaultyRig(t)
	rig.Workers.SetBusy(true)
	appends := 0
	log.appendWith(func(store func() error) error {
		switch appends++; appends % 5 {
		case 1:
			return engine.ErrNoSpace
		case 3:
			return errors.Join(store(), errors.New("timeout"))
		}
		return store()
	})
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := 0; i < each; {
				if _, err := rig.Do(boot(fmt.Sprintf("c%di%d", caller, i))); err == nil {
					i++
				} else if protocol.CodeOf(err) != protocol.CodeDiskFull {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	want.Equal(t, count(rig, "box.boot_requested"), callers*each)
	rig.WantEqualReplay()
}

func TestACommitThatWasGivenUpNeverPassesForALaterOne(t *testing.T) {
	rig, log := newFaultyRig(t)
	noOp := func() error {
		_, err := engine.Do[any](t.Context(), rig.Engine, engine.Request{Actor: testrig.Actor, Command: emitting(), Key: "k", Digests: []string{"d"}})
		return err
	}
	var late func() error
	log.nextAppendWith(func(store func() error) error {
		late = store
		return engine.ErrNoSpace
	})
	want.Code(t, noOp(), protocol.CodeDiskFull)
	want.NoError(t, late())
	successor := testrig.On(t, log.Log)
	successor.Start()
	successor.Must(boot("a"))

	// Queries can share a commit with this request, so its answer must mean that the rows are fresh.
	want.NoError(t, noOp())
	want.NoError(t, rig.Engine.ReadLocal(t.Context(), func(v *state.View) error {
		_, found := box.Boxes.Get(v, "a")
		want.Equal(t, found, true)
		return nil
	}))
}

func TestALeaseKeepsItsHeartbeatsIfItsEndWasNotStored(t *testing.T) {
	rig, log := newFaultyRig(t)
	running(rig, "a")
	rig.Must(box.Attach{Box: "a", Holder: "h", LeaseMs: 10_000})
	for range 3 {
		rig.Pass(6 * time.Second)
		rig.Must(box.Heartbeat{Box: "a", Holder: "h"})
	}
	log.nextAppendWith(func(func() error) error { return engine.ErrNoSpace })
	rig.Refused(protocol.CodeDiskFull, box.Detach{Box: "a", Holder: "h"})
	rig.Pass(6 * time.Second)
	want.Equal(t, count(rig, "box.detached"), 0)
	rig.Pass(6 * time.Second)
	want.Equal(t, count(rig, "box.detached"), 1)
}
