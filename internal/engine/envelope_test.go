package engine

import (
	"errors"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/want"
)

func TestEventsAreWrittenAtTheNewestVersionThatIsRead(t *testing.T) {
	for _, name := range events.Types() {
		event := events.Event{Type: name, Version: chain.EventVersion, Data: []byte("{}")}
		_, err := event.Payload()
		want.NoError(t, err)
		event.Version++
		_, err = event.Payload()
		want.Equal(t, errors.Is(err, events.ErrTooNew), true)
	}
}

func TestAnEventIsStoredAsReflectionWouldWriteIt(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 500 {
		event := events.Event{Time: time.UnixMilli(random.Int63n(1 << 42)).UTC(), Version: random.Intn(9), Data: []byte(`{"a":["<é>"]}`)}
		// By reflection, so that a field which is added later is filled too.
		for field, value := range reflect.ValueOf(&event).Elem().Fields() {
			if field.Name != "Time" && field.Name != "Version" && field.Name != "Data" && random.Intn(3) > 0 {
				filled, _ := quick.Value(field.Type, random)
				value.Set(filled)
			}
		}
		if random.Intn(2) == 0 {
			event.Origin = &events.Origin{ID: "\"\n<\u2028"}
		}
		wanted, wantedErr := json.Marshal(&event, encoding)
		got, err := appendEvent(nil, &event)
		if want.Equal(t, err == nil, wantedErr == nil); err == nil {
			want.Equal(t, string(got), string(wanted))
		}
	}
	_, err := appendEvent(nil, &events.Event{Actor: "\xff"})
	want.Equal(t, err != nil, true)
}
