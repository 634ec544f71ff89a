package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
)

// bookkeeping names the fields that only berth itself has a use for. --json shows them.
var bookkeeping = []string{"installation", "node", "worker", "fence", "hash", "boot", "leaseMs", "startedAt", "endedAt", "fingerprint", "deadline"}

// gist tells an event's data in one line. It goes by the shape of the data, so it also serves types newer than this program.
func gist(event protocol.Event) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(event.Data, &fields) != nil {
		return string(event.Data)
	}
	if len(fields) == 0 {
		return ""
	}
	maps.Copy(fields, event.Unsealed)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(bookkeeping, name) {
			parts = append(parts, name+"="+gistOfValue(fields[name]))
		}
	}
	return strings.Join(parts, " ")
}

func gistOfValue(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return word(text)
	}
	var object struct {
		events.CommandLine
		events.Failure
		Key  string `json:"key"`
		Size *int64 `json:"size"`
	}
	switch err := json.Unmarshal(value, &object); {
	case err != nil:
	case len(object.Args) > 0:
		return "[" + scrub.Shorten(words(object.Args), scrub.MaxCommand) + "]"
	case object.Code != "" && object.Message != "":
		return object.Code + " (" + object.Message + ")"
	case object.Size != nil && object.Key != "":
		return "(sealed)"
	case object.Size != nil:
		return fmt.Sprintf("%dB", *object.Size)
	}
	return string(value)
}
