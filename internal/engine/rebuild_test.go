package engine_test

import (
	"sync/atomic"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// faultyStore puts faults between an engine and real projections.
type faultyStore struct {
	state.Store
	refusesWrites, refusesResets atomic.Bool
}

func (s *faultyStore) Write(fill func(state.Writer) error) error {
	if s.refusesWrites.Load() {
		return state.ErrDamaged
	}
	return s.Store.Write(fill)
}

func (s *faultyStore) Reset() error {
	if s.refusesResets.Load() {
		return engine.ErrNoSpace
	}
	return s.Store.Reset()
}

func newRigOnFaultyStore(t *testing.T) (*testrig.Rig, *faultyStore) {
	rig := testrig.New(t)
	want.NoError(t, rig.Engine.Close())
	store := &faultyStore{Store: rig.Store}
	rig.Config.Store = store
	var err error
	rig.Engine, err = engine.Open(t.Context(), rig.Config)
	want.NoError(t, err)
	want.NoError(t, rig.Engine.Lead(t.Context()))
	return rig, store
}

func TestADeposedEngineStepsDownAlsoIfItsRowsCannotBeStored(t *testing.T) {
	rig, store := newRigOnFaultyStore(t)
	successor := testrig.On(t, rig.Config.Log)
	successor.Start()
	store.refusesWrites.Store(true)
	for range 2 { // the first learns of the successor
		rig.Refused(protocol.CodeUnavailable, boot("late"))
	}
	want.Equal(t, boxIDs(successor), nil)
}

func TestNothingIsDecidedFromWhatAFailedResetHasLeft(t *testing.T) {
	rig, store := newRigOnFaultyStore(t)
	rig.Must(boot("a"))
	store.refusesWrites.Store(true)
	store.refusesResets.Store(true)
	_, err := rig.Engine.Status(t.Context())
	want.Code(t, err, protocol.CodeDiskFull)

	store.refusesWrites.Store(false)
	for range 2 {
		rig.Refused(protocol.CodeDiskFull, boot("b"))
	}
	store.refusesResets.Store(false)
	rig.Must(boot("c"))
	want.Equal(t, boxIDs(rig), []string{"a", "c"})
	rig.WantEqualReplay()
}
