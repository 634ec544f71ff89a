package engine_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func boot(name string) box.Boot {
	return box.Boot{ID: name, Node: testrig.Node, Request: protocol.BootRequest{Name: name, Provider: "local"}}
}

func bootMany(rig *testrig.Rig, n int) {
	for i := range n {
		rig.Must(boot(fmt.Sprintf("b%d", i)))
	}
}

func running(rig *testrig.Rig, name string) {
	rig.Must(boot(name))
	rig.Finish(rig.Workers.Take(rig.T, box.ActionBoot), &events.BoxBooted{Boot: "first"})
}

func status(rig *testrig.Rig) engine.Status {
	rig.T.Helper()
	status, err := rig.Engine.Status(rig.T.Context())
	want.NoError(rig.T, err)
	return status
}

func count(rig *testrig.Rig, eventType string) int {
	return len(rig.Events(engine.Filter{Type: eventType}))
}

func boxIDs(rig *testrig.Rig) (ids []string) {
	rig.Read(func(v *state.View) {
		ids = nil
		for id := range box.Boxes.Scan(v, "", "") {
			ids = append(ids, id)
		}
	})
	return ids
}

// decider makes a command of a function.
type decider func(v *state.View, call rules.Call) (rules.Decision, error)

func (d decider) Decide(v *state.View, call rules.Call) (rules.Decision, error) { return d(v, call) }

// faultyLog puts faults between an engine and a real log.
type faultyLog struct {
	engine.Log
	mu       sync.Mutex
	onAppend func(store func() error) error
	onRead   func([]engine.Record) []engine.Record
}

func newFaultyRig(t *testing.T) (*testrig.Rig, *faultyLog) {
	log := &faultyLog{Log: testrig.NewLog(t)}
	rig := testrig.On(t, log)
	rig.Start()
	return rig, log
}

func (l *faultyLog) appendWith(fault func(store func() error) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onAppend = fault
}

func (l *faultyLog) nextAppendWith(fault func(store func() error) error) {
	l.appendWith(func(store func() error) error {
		l.appendWith(nil)
		return fault(store)
	})
}

func (l *faultyLog) readWith(fault func([]engine.Record) []engine.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onRead = fault
}

func (l *faultyLog) Append(ctx context.Context, number uint64, commit []byte) error {
	l.mu.Lock()
	fault := l.onAppend
	l.mu.Unlock()
	store := func() error { return l.Log.Append(context.WithoutCancel(ctx), number, commit) }
	if fault != nil {
		return fault(store)
	}
	return store()
}

func (l *faultyLog) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	records, err := l.Log.Read(ctx, from, limit)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onRead != nil {
		records = l.onRead(records)
	}
	return records, err
}

func allRecords(t *testing.T, log engine.Log) (all []engine.Record) {
	t.Helper()
	for {
		records, err := log.Read(t.Context(), uint64(len(all))+1, 100)
		want.NoError(t, err)
		if len(records) == 0 {
			return all
		}
		all = append(all, records...)
	}
}

func logOf(t *testing.T, records []engine.Record) engine.Log {
	t.Helper()
	log := testrig.NewLog(t)
	for _, record := range records {
		want.NoError(t, log.Append(t.Context(), record.Number, record.Stored))
	}
	return log
}
