package engine

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/state"
)

// keyLifetime is how long a request key gives its first answer again.
const keyLifetime = 24 * time.Hour

type answerRow struct {
	Time   time.Time       `json:"time"`
	Digest string          `json:"digest"`
	Value  json.RawMessage `json:"value"`
}

// answers is keyed by period first, so that a whole period is dropped at once and no answer needs a timer.
var answers = state.NewIndex[answerRow]("answer")

func periodOf(t time.Time) uint64 { return uint64(max(t.UnixMilli(), 0) / keyLifetime.Milliseconds()) }

func answerKey(period uint64, actor, key string) string {
	return state.NumberKey(period) + actor + "\x00" + key
}

func rememberAnswer(tx *state.Tx, at time.Time, answer events.Answer) {
	answers.Put(tx, answerKey(periodOf(at), answer.Actor, answer.Key), answerRow{Time: at, Digest: answer.Digest, Value: answer.Value})
}

func forgetOldAnswers(tx *state.Tx, before, now time.Time) {
	if period := periodOf(now); period > periodOf(before) {
		answers.DropBefore(tx, state.NumberKey(period-1))
	}
}

// firstAnswer returns what an earlier request with this one's key was told, or nil if there was none.
func firstAnswer(v *state.View, request Request, now time.Time) (json.RawMessage, error) {
	period := periodOf(now)
	row, found := answers.Get(v, answerKey(period, request.Actor, request.Key))
	if !found {
		row, found = answers.Get(v, answerKey(period-1, request.Actor, request.Key))
	}
	if !found || now.Sub(row.Time) >= keyLifetime {
		return nil, nil
	}
	if !slices.Contains(request.Digests, row.Digest) {
		return nil, protocol.Errorf(protocol.CodeRequestKeyReused, "use a new key for a new request",
			"the request key %q was used at %s for a different request", request.Key, row.Time.Format(time.RFC3339))
	}
	return row.Value, nil
}
