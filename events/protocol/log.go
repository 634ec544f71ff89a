package protocol

import (
	"encoding/json"
	"time"

	"github.com/berthworks/berth/events"
)

// EventsRequest asks for the next page of events that match all of its filters.
type EventsRequest struct {
	After   uint64    `json:"after,omitzero" doc:"A position: the previous page's through."`
	Box     string    `json:"box,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Type    string    `json:"type,omitempty" doc:"A whole type such as box.attached, or a family such as box."`
	Actor   string    `json:"actor,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	Limit   int       `json:"limit,omitzero" doc:"At most 1000, which is the default."`
	Wait    bool      `json:"wait,omitzero" doc:"If nothing matches yet, wait up to 30 seconds for something that does."`
	Newest  bool      `json:"newest,omitzero" doc:"Read backward, newest first. It cannot go with wait."`
	Before  uint64    `json:"before,omitzero" doc:"With newest, a position: the previous page's through."`
}

// Event is a stored event with what the caller may read of its sealed content.
type Event struct {
	events.Event
	Unsealed map[string]json.RawMessage `json:"unsealed,omitempty" doc:"The clear content of sealed fields of data, by name: a command, or a path."`
}

// EventPage is a stretch of the log.
type EventPage struct {
	Events  []Event `json:"events"`
	Box     string  `json:"box,omitempty" doc:"The id of the box that was asked for. Use it for later pages, as a name can move on."`
	Through uint64  `json:"through" doc:"The last position that was looked at."`
	More    bool    `json:"more" doc:"The log goes on after through, or with newest before it."`
}

// Replay is the outcome of rebuilding the state aside.
type Replay struct {
	Events     uint64             `json:"events"`
	Commits    uint64             `json:"commits"`
	Equal      bool               `json:"equal" doc:"The rebuilt state is the live one, byte for byte."`
	Difference string             `json:"difference,omitempty"`
	Lost       []events.LostRange `json:"lost" doc:"What repairs have had to give up."`
	ElapsedMs  int64              `json:"elapsedMs"`
}

// Repair is the outcome of `berth repair`.
type Repair struct {
	Repaired bool               `json:"repaired"` // false when the log was whole
	Commits  uint64             `json:"commits"`
	Lost     []events.LostRange `json:"lost"`
	KeptAt   string             `json:"keptAt,omitempty"` // the folder with the damaged store
}

// PublishRequest adds an event from outside, such as one of an agent's lifecycle.
type PublishRequest struct {
	Type string          `json:"type" example:"turn-end"`
	Box  string          `json:"box,omitempty" doc:"The box that it concerns, and ends if its destroyOn is this type."`
	Data json.RawMessage `json:"data,omitempty" doc:"Any JSON up to 32 KiB. It is stored in the clear, for good."`
	// An event with an ID needs no request key, and ignores one.
	ID     string `json:"id,omitempty" doc:"The publisher's own. An event that the caller has published with this id and source is not stored again."`
	Source string `json:"source,omitempty" doc:"Within which the id is unique."`
}

// Published says where an event from outside was stored.
type Published struct {
	Position  uint64 `json:"position"`
	Duplicate bool   `json:"duplicate,omitzero" doc:"It had been stored before, under its id."`
}
