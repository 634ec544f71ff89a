package engine_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/want"
)

func TestTailIsHistoryAndReadsNothingWhileItKeepsUp(t *testing.T) {
	rig, log := newFaultyRig(t)
	rig.Must(box.Publish{Type: "before"})
	rig.Restart()
	for i := range 100 { // more than is kept in memory
		rig.Must(box.Publish{Type: "t" + strconv.Itoa(i%3), Data: []byte(`"` + strings.Repeat("x", 30_000) + `"`)})
	}
	end := status(rig).Position
	tail := func(filter engine.Filter) (all []events.Event) {
		for filter.After < end {
			page, err := rig.Engine.Tail(t.Context(), filter)
			want.NoError(t, err)
			all, filter.After = append(all, page.Events...), page.Through
		}
		return all
	}
	for _, filter := range []engine.Filter{{}, {Type: "t1", Limit: 7}, {After: 60, Limit: 1}} {
		want.Equal(t, tail(filter), rig.Events(filter))
	}
	log.readWith(func([]engine.Record) []engine.Record { return nil })
	want.Equal(t, len(tail(engine.Filter{After: end - 10})), 10)
}
