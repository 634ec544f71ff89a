package engine

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/state"
)

// Replayed is what a replay found.
type Replayed struct {
	Events, Commits uint64
	// Lost lists the holes that repairs have left.
	Lost []events.LostRange
	// Difference names the first row in which the two stores differ, or is empty when they are equal.
	Difference string
}

// Replay checks the whole chain, folds it into the empty store scratch, and compares that with the live rows byte by byte.
// The engine goes on working meanwhile.
func (e *Engine) Replay(ctx context.Context, scratch state.Store) (result Replayed, err error) {
	if _, err := e.submit(ctx, &waiter{}); err != nil {
		return result, err
	}
	err = e.rows.Snapshot(func(live state.Reader) error {
		view := state.NewView(live)
		at, _ := cursors.Get(view, "")
		if view.Err() != nil {
			return view.Err()
		}
		aside := fold{tx: state.NewTx(scratch), sets: e.config.Rules}
		if err := aside.catchUp(ctx, e.config.Log, at.Head.Number, nil); err != nil {
			return err
		}
		result = Replayed{Events: aside.head.Position, Commits: aside.head.Number, Lost: lostRanges(&aside.tx.View)}
		for _, lost := range result.Lost {
			result.Events -= lost.LastPosition + 1 - lost.FirstPosition
		}
		result.Difference, err = firstDifference(live, scratch)
		return err
	})
	return result, err
}

func lostRanges(v *state.View) (ranges []events.LostRange) {
	for _, lost := range losses.Scan(v, "", "") {
		if last := len(ranges) - 1; last >= 0 && ranges[last].LastCommit+1 == lost.FirstCommit {
			ranges[last].LastCommit, ranges[last].LastPosition = lost.LastCommit, lost.LastPosition
		} else {
			ranges = append(ranges, lost)
		}
	}
	return ranges
}

func firstDifference(live, rebuilt state.Reader) (difference string, err error) {
	var rebuiltErr error
	next, stop := iter.Pull2(func(yield func(key, value []byte) bool) { rebuiltErr = rebuilt.Scan(nil, nil, yield) })
	defer stop()
	err = live.Scan(nil, nil, func(key, value []byte) bool {
		otherKey, otherValue, more := next()
		switch order := bytes.Compare(key, otherKey); {
		case !more || order < 0:
			difference = fmt.Sprintf("row %q is only in the live state", key)
		case order > 0:
			difference = fmt.Sprintf("row %q is only in the rebuilt state", otherKey)
		case !bytes.Equal(value, otherValue):
			difference = fmt.Sprintf("row %q differs", key)
		}
		return difference == ""
	})
	if err != nil {
		return "", err
	}
	if key, _, more := next(); more && difference == "" {
		difference = fmt.Sprintf("row %q is only in the rebuilt state", key)
	}
	return difference, rebuiltErr
}
