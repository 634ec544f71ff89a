// Package chain checks that commits follow one another, and mends a chain that has holes.
package chain

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// EventVersion is the version at which every type of event is written.
const EventVersion = 1

// Head is where a log stands after one of its commits. The zero Head is that of an empty log.
type Head struct {
	Number      uint64    `json:"number"`
	Hash        string    `json:"hash"`
	Link        string    `json:"link,omitempty"` // what the next commit names in place of Hash, after a loss
	Position    uint64    `json:"position"`
	Time        time.Time `json:"time"`
	Epoch       uint64    `json:"epoch"`
	Incarnation string    `json:"incarnation"`
}

// Previous returns what the next commit must name as the one before it.
func (h Head) Previous() string {
	if h.Link != "" {
		return h.Link
	}
	return h.Hash
}

// Hash returns the digest by which a commit's stored bytes are named.
func Hash(stored []byte) string {
	sum := sha256.Sum256(stored)
	return hex.EncodeToString(sum[:])
}

// Damaged returns the error for a log that cannot be trusted from commit number on.
func Damaged(number uint64, format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeLogDamaged,
		"run `berth repair`: it keeps the damaged store, saves every commit that is intact and records what was lost",
		"the log is damaged at commit %d: "+format, append([]any{number}, args...)...)
}

// TooNew returns the error for a log that a later release wrote.
func TooNew(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeFormatTooNew, "upgrade berth; the data has not been changed", format, args...)
}

// Decode parses the commit that was stored under that number.
func Decode(number uint64, stored []byte) (*events.Commit, error) {
	// Room for about as many events as it has, since growing the list is a tenth of the work.
	commit := &events.Commit{Events: make([]events.Event, 0, bytes.Count(stored, []byte(`,"revision":`)))}
	err := json.Unmarshal(stored, commit, jsontext.AllowDuplicateNames(true)) // which saves time, and the hash vouches for it
	// The format comes first in every version, so it is known even when the rest does not fit.
	if commit.Format > events.Format {
		return nil, TooNew("commit %d has format %d, and this berth reads up to format %d", number, commit.Format, events.Format)
	}
	if err != nil {
		return nil, Damaged(number, "it is not a commit (%.300v)", err)
	}
	if commit.Number != number {
		return nil, Damaged(number, "commit %d is stored in its place", commit.Number)
	}
	return commit, nil
}

// Payloads decodes the data of a commit's events.
func Payloads(commit *events.Commit) ([]events.Payload, error) {
	payloads := make([]events.Payload, len(commit.Events))
	for i := range commit.Events {
		payload, err := commit.Events[i].Payload()
		if errors.Is(err, events.ErrTooNew) {
			return nil, TooNew("%.300v", err)
		} else if err != nil {
			return nil, Damaged(commit.Number, "%.300v", err)
		}
		payloads[i] = payload
	}
	return payloads, nil
}

// Follow checks that stored is the commit after h, and returns it with the new head.
func (h Head) Follow(stored []byte) (*events.Commit, Head, error) {
	commit, err := Decode(h.Number+1, stored)
	if err != nil {
		return nil, h, err
	}
	if commit.Previous != h.Previous() {
		return nil, h, Damaged(max(h.Number, 1), "its hash is not the one that commit %d names, so one of the two was changed", commit.Number)
	}
	next := Head{
		Number: commit.Number, Hash: Hash(stored), Position: h.Position,
		Time: commit.Time, Epoch: commit.Epoch, Incarnation: commit.Incarnation,
	}
	if commit.Loss != nil {
		next.Link, next.Position = commit.Loss.StandsFor, commit.Loss.ThroughPosition
	}
	for i := range commit.Events {
		next.Position++
		if got := commit.Events[i].Position; got != next.Position {
			return nil, h, Damaged(commit.Number, "it has event %d where %d belongs", got, next.Position)
		}
	}
	return commit, next, nil
}
