package engine

import (
	"errors"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
)

// appendEvent writes what json.Marshal would, for an event whose data that has written. The sequencer is one goroutine, and
// reflection and a second pass over the data were a quarter of its work.
func appendEvent(b []byte, e *events.Event) (_ []byte, err error) {
	text := func(before, value string) {
		var invalid error
		if b, invalid = jsontext.AppendQuote(append(b, before...), value); invalid != nil {
			err = errors.Join(err, invalid)
		}
	}
	number := func(before string, value uint64) { b = strconv.AppendUint(append(b, before...), value, 10) }
	text(`{"id":`, e.ID)
	number(`,"position":`, e.Position)
	text(`,"type":`, e.Type)
	number(`,"version":`, uint64(e.Version))
	text(`,"subject":`, e.Subject)
	number(`,"revision":`, e.Revision)
	if e.Box != "" {
		text(`,"box":`, e.Box)
	}
	b = e.Time.AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano)
	text(`","actor":`, e.Actor)
	if e.Through != "" {
		text(`,"through":`, e.Through)
	}
	if e.Cause != 0 {
		number(`,"cause":`, e.Cause)
	}
	if e.Origin != nil {
		if text(`,"origin":{"id":`, e.Origin.ID); e.Origin.Source != "" {
			text(`,"source":`, e.Origin.Source)
		}
		b = append(b, '}')
	}
	return append(append(append(b, `,"data":`...), e.Data...), '}'), err
}
