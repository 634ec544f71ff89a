package box_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// playSlowly plays a random history in which no two steps share a time, and calls after each.
func playSlowly(t *testing.T, seed uint64, after func(w *world)) *world {
	w := &world{
		Rig: testrig.New(t), random: rand.New(rand.NewPCG(seed, 1)), ids: []string{"none", "none"},
		boots: map[string]string{}, changed: map[string]bool{}, files: map[string]bool{}, ranIn: map[string]string{},
	}
	for range 400 {
		w.Pass(time.Duration(1+w.random.IntN(1000)) * time.Millisecond)
		if w.random.IntN(2) == 0 {
			w.user()
		} else {
			w.work(true)
		}
		after(w)
	}
	return w
}

func TestThePastIsWhatWasShownThen(t *testing.T) {
	type seen struct {
		at        time.Time
		live, all []protocol.Box
		byName    map[string]string
	}
	list := func(v *state.View, r protocol.BoxListRequest) []protocol.Box {
		boxes := projections.Boxes(v, testrig.Actor, r).Boxes
		for i := range boxes {
			if boxes[i].State == protocol.BoxRemoving {
				boxes[i].Error = nil // that of an attempt, which is not the box's to remember
			}
		}
		return boxes
	}
	for seed := range uint64(3) {
		var past []seen
		w := playSlowly(t, seed, func(w *world) {
			w.Read(func(v *state.View) {
				now := seen{w.Clock.Now(), list(v, protocol.BoxListRequest{}), list(v, protocol.BoxListRequest{All: true}), map[string]string{}}
				for _, name := range []string{"a", "b", "c"} {
					row, _ := box.Reach(v, testrig.Actor, name, box.MayShow)
					now.byName[name] = row.ID
				}
				past = append(past, now)
			})
		})
		if last := past[len(past)-1]; len(last.all) < 4 {
			t.Fatalf("seed %d has only %d boxes, and proves little", seed, len(last.all))
		}
		w.Read(func(v *state.View) {
			for _, then := range past {
				want.Equal(t, asJSON(t, list(v, protocol.BoxListRequest{At: then.at})), asJSON(t, then.live))
				want.Equal(t, asJSON(t, list(v, protocol.BoxListRequest{At: then.at, All: true})), asJSON(t, then.all))
				for name, id := range then.byName {
					shown, _ := box.ShowAt(v, testrig.Actor, name, then.at)
					want.Equal(t, shown.ID, id)
				}
			}
			_, err := box.ShowAt(v, testrig.Actor, past[len(past)-1].all[0].ID, time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC))
			want.Code(t, err, protocol.CodeBoxNotFound)
		})
	}
}

func TestAListOfThePastHasPages(t *testing.T) {
	s := empty(t)
	s.Workers.SetBusy(true)
	for i := range 1003 {
		s.Must(boot(fmt.Sprintf("id%04d", i), protocol.BootRequest{}))
		if i == 1001 {
			s.Pass(time.Second)
		}
	}
	r := protocol.BoxListRequest{At: s.Clock.Now().Add(-time.Millisecond)}
	s.Read(func(v *state.View) {
		first := projections.Boxes(v, testrig.Actor, r)
		r.After = first.Next
		second := projections.Boxes(v, testrig.Actor, r)
		want.Equal(t, []any{len(first.Boxes), len(second.Boxes), second.Boxes[1].ID, second.Next}, []any{1000, 2, "id1001", uint64(0)})
	})
}

func asJSON(t *testing.T, value any) string {
	encoded, err := json.Marshal(value)
	want.NoError(t, err)
	return string(encoded)
}

func TestStoredEventsFitTheCatalogue(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	catalogue, err := compiler.Compile("../../../docs/events.schema.json")
	want.NoError(t, err)
	validate := func(encoded []byte) error {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		want.NoError(t, err)
		return catalogue.Validate(value)
	}
	var types []string
	for _, event := range playSlowly(t, 0, func(*world) {}).Events(engine.Filter{}) {
		want.NoError(t, validate([]byte(asJSON(t, event))))
		if event.Type == "box.attached" && !slices.Contains(types, event.Type) {
			event.Data = []byte(`{"holder": 1}`)
			want.Equal(t, validate([]byte(asJSON(t, event))) != nil, true)
		}
		if !slices.Contains(types, event.Type) {
			types = append(types, event.Type)
		}
	}
	if len(types) < 25 || !slices.Contains(types, "box.attached") {
		t.Fatalf("only these types were seen: %v", types)
	}
}
