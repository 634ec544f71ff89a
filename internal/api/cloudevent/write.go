// Package cloudevent translates between berth's events and CloudEvents 1.0 in JSON.
package cloudevent

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
)

// MediaType is that of a structured CloudEvent.
const MediaType = "application/cloudevents+json"

// Append adds an event of an installation to a buffer, as a structured CloudEvent.
func Append(to []byte, installation string, event *events.Event) []byte {
	to = append(to, `{"specversion":"1.0"`...)
	to = appendText(to, "id", event.ID)
	to = appendText(to, "source", "urn:berth:"+installation)
	to = appendText(to, "type", event.Type)
	to = appendText(to, "subject", event.Subject)
	to = append(event.Time.UTC().AppendFormat(append(to, `,"time":"`...), time.RFC3339Nano), '"')
	to = appendCount(to, "position", event.Position)
	to = appendCount(to, "revision", event.Revision)
	to = appendCount(to, "cause", event.Cause)
	to = appendText(to, "actor", event.Actor)
	to = appendText(to, "through", event.Through)
	to = appendText(to, "box", event.Box)
	if event.Origin != nil {
		to = appendText(appendText(to, "originid", event.Origin.ID), "originsource", event.Origin.Source)
	}
	to = strconv.AppendInt(appendName(to, "dataversion"), int64(event.Version), 10)
	to = appendText(to, "datacontenttype", "application/json")
	return append(append(appendName(to, "data"), event.Data...), '}')
}

func appendName(to []byte, name string) []byte {
	return append(append(append(to, `,"`...), name...), `":`...)
}

func appendText(to []byte, name, text string) []byte {
	if text == "" {
		return to
	}
	to, _ = jsontext.AppendQuote(appendName(to, name), text) // what is stored is valid UTF-8
	return to
}

// appendCount writes a string, since the integers of CloudEvents end at 2^31 and a log does not.
func appendCount(to []byte, name string, count uint64) []byte {
	if count == 0 {
		return to
	}
	return append(strconv.AppendUint(append(appendName(to, name), '"'), count, 10), '"')
}
