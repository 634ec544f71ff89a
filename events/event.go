// Package events defines what berth stores: the envelope of an event, the commit that holds events, and the catalogue of
// their data.
//
//	payload, err := event.Payload()
//	if attached, ok := payload.(*events.BoxAttached); ok {
//		fmt.Println(attached.Holder, "is attached to", event.Box)
//	}
//
// A stored event never changes. Types and fields keep their meaning in every later release, which may add to them.
package events

import (
	"encoding/json"
	"time"
)

// MaxEventSize is the most bytes that one stored event takes. Larger content goes to the blob store.
const MaxEventSize = 64 << 10

// SystemActor is the actor of the events that berth decides by itself: expiries, results and reactions.
const SystemActor = "berth"

// Event is one stored fact.
type Event struct {
	ID       string          `json:"id" doc:"A ULID."`
	Position uint64          `json:"position" doc:"The place in the whole log, from 1 and without gaps."`
	Type     string          `json:"type" example:"box.attached" doc:"What happened."`
	Version  int             `json:"version" doc:"The version of the type's data."`
	Subject  string          `json:"subject" example:"box/k3v9x2m7q1ab" doc:"What it happened to, such as box/ID or exec/ID."`
	Revision uint64          `json:"revision" doc:"The place among the subject's events, from 1 and without gaps."`
	Box      string          `json:"box,omitempty" doc:"The box that the event concerns."`
	Time     time.Time       `json:"time" doc:"Never earlier than that of the event before."`
	Actor    string          `json:"actor" doc:"Who asked: the name of a token, admin, or berth for what it decided by itself."`
	Through  string          `json:"through,omitempty" doc:"How the actor asked, if by a model's tools: mcp, or mcp/ and the id of a token for one box."`
	Cause    uint64          `json:"cause,omitzero" doc:"The position of the event behind this one."`
	Origin   *Origin         `json:"origin,omitempty" doc:"The publisher's own name for an event from outside."`
	Data     json.RawMessage `json:"data" doc:"As the type has it."`
}

// Failure is an error as an event records it. Its text holds no private content.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	*Shortage
}

// Shortage says what a node has too little of.
type Shortage struct {
	Resource  string  `json:"resource,omitempty" doc:"With sandbox_capacity: boxes, memoryMb or cpus."`
	Requested float64 `json:"requested" required:"false"`
	Available float64 `json:"available" required:"false"`
}

// Sealed is private content, encrypted under a key that is kept outside the log so that it can be erased.
type Sealed struct {
	Key  string `json:"key"`
	Size int    `json:"size"`           // of the clear content
	Data []byte `json:"data,omitempty"` // the ciphertext, when it is small
	Blob string `json:"blob,omitempty"` // otherwise its name in the blob store
	// Commitment is the SHA-256 of a salt and then the clear content. The salt follows from the key, so whoever is
	// shown both can check the content, and nobody can guess it once the key is gone.
	Commitment []byte `json:"commitment,omitempty"`
}
