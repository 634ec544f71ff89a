package engine

import (
	"io"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/oklog/ulid/v2"

	"github.com/berthworks/berth/internal/ident"
)

// chance is all that a sequencer leaves to chance.
type chance interface {
	eventID(now time.Time) string
	name() string
	appendPauses() backoff.BackOff
}

type realChance struct{}

func (realChance) eventID(now time.Time) string { return ulid.MustNewDefault(now).String() }

func (realChance) name() string { return ident.New() }

func (realChance) appendPauses() backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(10*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxElapsedTime(2*logTimeout))
}

// givenChance draws from one source and never sleeps.
type givenChance struct{ entropy io.Reader }

func (c givenChance) eventID(now time.Time) string {
	return ulid.MustNew(ulid.Timestamp(now), c.entropy).String()
}

func (c givenChance) name() string {
	return strings.ToLower(ulid.MustNew(0, c.entropy).String()[ulid.EncodedSize-ident.Length:])
}

func (givenChance) appendPauses() backoff.BackOff { return &backoff.ZeroBackOff{} }
