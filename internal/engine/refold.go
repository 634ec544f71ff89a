package engine

import (
	"errors"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Refold folds events that come without their commits, as those of an export do, into an empty store. It calls read, which
// passes them to add in order. The rules' own rows come out as from a log, but those about commits and requests do not.
func Refold(store state.Store, sets rules.Sets, read func(add func(*events.Event) error) error) error {
	f, size := fold{tx: state.NewTx(store), sets: sets}, 0
	err := read(func(event *events.Event) error {
		payload, err := event.Payload()
		if errors.Is(err, events.ErrTooNew) {
			return chain.TooNew("%v", err)
		} else if err != nil {
			return err
		}
		f.event(0, rules.Fact{Event: event, Payload: payload})
		f.tx.Keep()
		if size += envelopeBytes + len(event.Data); size < chunkBytes {
			return nil
		}
		size = 0
		return f.tx.Flush()
	})
	if err != nil {
		return err
	}
	return f.tx.Flush()
}

// envelopeBytes is about what an event takes beside its data.
const envelopeBytes = 250
