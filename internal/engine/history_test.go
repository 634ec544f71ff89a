package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func TestHistoryThroughTheIndexIsTheFilteredLog(t *testing.T) {
	rig := testrig.New(t)
	start := rig.Clock.Now()
	for _, name := range []string{"a", "ab", "b"} {
		running(rig, name)
		rig.Pass(time.Second)
		rig.Must(box.Attach{Box: "a", Holder: name})
	}
	all := rig.Events(engine.Filter{})
	want.Equal(t, uint64(len(all)), status(rig).Position)
	second := start.Add(time.Second)
	for _, c := range []struct {
		filter engine.Filter
		keep   func(events.Event) bool
	}{
		{engine.Filter{Box: "a"}, func(e events.Event) bool { return e.Box == "a" }},
		{engine.Filter{Subject: "box/a", After: 4}, func(e events.Event) bool { return e.Subject == "box/a" && e.Position > 4 }},
		{engine.Filter{Subject: "action/2"}, func(e events.Event) bool { return e.Subject == "action/2" }},
		{engine.Filter{Subject: "log/0"}, func(e events.Event) bool { return e.Subject == "log/0" }},
		{engine.Filter{Type: "box.booted"}, func(e events.Event) bool { return e.Type == "box.booted" }},
		{engine.Filter{Type: "action.*"}, func(e events.Event) bool { return strings.HasPrefix(e.Type, "action.") }},
		{engine.Filter{Actor: testrig.Actor, Box: "b"}, func(e events.Event) bool { return e.Actor == testrig.Actor && e.Box == "b" }},
		{engine.Filter{Since: second, Until: second}, func(e events.Event) bool { return e.Time.Equal(second) }},
	} {
		wanted := slices.DeleteFunc(slices.Clone(all), func(e events.Event) bool { return !c.keep(e) })
		if len(wanted) == 0 || len(wanted) == len(all) {
			t.Fatalf("%+v proves nothing", c.filter)
		}
		for c.filter.Limit = range 4 {
			want.Equal(t, rig.Events(c.filter), wanted)
			want.Equal(t, readBackward(t, rig, c.filter), wanted)
		}
	}
}

// readBackward returns all that Recent gives, oldest first.
func readBackward(t *testing.T, rig *testrig.Rig, filter engine.Filter) (all []events.Event) {
	t.Helper()
	for page := (engine.Page{More: true}); page.More; all = append(all, page.Events...) {
		var err error
		page, err = rig.Engine.Recent(t.Context(), filter, page.Through)
		want.NoError(t, err)
	}
	slices.Reverse(all)
	return all
}

func TestHistoryPagesAreBounded(t *testing.T) {
	rig := testrig.New(t)
	for range 14 {
		rig.Must(bulky(6, 60<<10))
	}
	page, err := rig.Engine.History(t.Context(), engine.Filter{})
	want.NoError(t, err)
	want.Equal(t, page.More, true)
	want.Equal(t, count(rig, "box.booted"), 14*6)
	page, err = rig.Engine.Recent(t.Context(), engine.Filter{Type: "absent"}, 0)
	want.NoError(t, err)
	want.Equal(t, page.More, true)
	want.Equal(t, len(readBackward(t, rig, engine.Filter{Type: "box.booted"})), 14*6)
}

func TestAwaitWakesForItsScopeAndForTheEnd(t *testing.T) {
	rig := testrig.New(t)
	e := rig.Engine
	await := func(ctx context.Context, id string) <-chan error {
		checked, done := make(chan struct{}, 8), make(chan error, 1)
		go func() {
			done <- e.Await(ctx, engine.BoxScope(id), func(v *state.View) (bool, error) {
				_, exists := box.Boxes.Get(v, id)
				checked <- struct{}{}
				return exists, nil
			})
		}()
		<-checked
		return done
	}
	ctx, cancel := context.WithCancel(t.Context())
	booted, cancelled, stopped := await(t.Context(), "a"), await(ctx, "b"), await(t.Context(), "c")
	rig.Must(boot("a"))
	want.NoError(t, <-booted)
	cancel()
	want.Equal(t, errors.Is(<-cancelled, context.Canceled), true)
	rig.Stop()
	want.Code(t, <-stopped, protocol.CodeUnavailable)
}
