package events

import (
	"encoding/json"
	"time"
)

const (
	// Format is the version of the commit format that this release writes, and the newest that it reads.
	Format = 1
	// MaxCommitSize is the most bytes that one stored commit takes.
	MaxCommitSize = 512 << 10
)

// Commit is one message of the log: the events that were decided together.
type Commit struct {
	Format      int    `json:"format"`
	Number      uint64 `json:"number"`      // from 1; also the message's sequence in the stream
	Incarnation string `json:"incarnation"` // changes when a backup is restored
	Epoch       uint64 `json:"epoch"`       // changes with each new sequencer
	// Previous is the SHA-256, in hex, of the stored bytes of the commit before. It is empty in the first.
	Previous string    `json:"previous"`
	Time     time.Time `json:"time"`
	Loss     *Loss     `json:"loss,omitempty"`
	Events   []Event   `json:"events,omitempty"`
	Answers  []Answer  `json:"answers,omitempty"`
}

// Answer remembers what a request with a key was told.
type Answer struct {
	Actor  string          `json:"actor"`
	Key    string          `json:"key"`
	Digest string          `json:"digest"` // of the request, to tell a repeat from another use of the key
	Value  json.RawMessage `json:"value"`
}

// Loss marks a commit that `berth repair` wrote in the place of one that was damaged beyond reading.
type Loss struct {
	// StandsFor is the hash of the lost commit as the next intact one names it, which carries the chain across the hole.
	StandsFor string `json:"standsFor,omitempty"`
	// ThroughPosition is the last position that was lost. Positions are never used twice.
	ThroughPosition uint64 `json:"throughPosition"`
}
