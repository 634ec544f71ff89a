package engine

import (
	"context"
	"errors"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
)

// Salvage passes each commit that can still be read to found, in order, and returns the highest number that it saw used.
type Salvage func(found func(Record) error) (last uint64, err error)

// Remains is what is left of a damaged log.
type Remains struct {
	Salvage Salvage
	// Reached is how far the projections say that the log had come.
	Reached Status
}

// Mended is what Mend made.
type Mended struct {
	Commits uint64
	Lost    []events.LostRange
}

// Damaged returns the error for a log whose commit of that number cannot be trusted.
func Damaged(number uint64, why string) error { return chain.Damaged(number, "%s", why) }

// LastAnchored returns the number of the latest commit that the file at anchorPath vouches for.
func LastAnchored(anchorPath string) uint64 { return chain.ReadAnchor(anchorPath).Number }

// Mend makes a whole chain from the remains of a damaged log and the anchor that went with it. Intact commits keep their
// bytes, and loss records stand in for the rest. The chain goes into the empty log into, and its anchor to newAnchorPath.
// With a nil log, Mend only finds out what would be lost.
func Mend(ctx context.Context, remains Remains, anchorPath string, into Log, newAnchorPath string) (Mended, error) {
	mender := chain.Mender{Anchor: chain.ReadAnchor(anchorPath), Write: func(number uint64, stored []byte) error {
		if into == nil {
			return ctx.Err()
		}
		return into.Append(ctx, number, stored)
	}}
	last, err := remains.Salvage(func(record Record) error { return mender.Add(record.Number, record.Stored) })
	if err != nil {
		return Mended{}, err
	}
	head, lost, err := mender.Finish(max(last, remains.Reached.Commit), remains.Reached.Position, time.Now())
	mended := Mended{Commits: head.Number, Lost: lost}
	if err != nil || into == nil {
		return mended, err
	}
	anchor, err := chain.OpenAnchor(newAnchorPath)
	if err != nil {
		return mended, err
	}
	return mended, errors.Join(anchor.Set(head), anchor.Close())
}
