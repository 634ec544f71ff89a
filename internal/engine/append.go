package engine

import (
	"bytes"
	"context"
	"errors"

	"github.com/cenkalti/backoff/v4"

	"github.com/berthworks/berth/internal/engine/chain"
)

// appendAttempts bounds the tries at one commit, after which its callers are told that the outcome is unknown.
const appendAttempts = 6

// errBehind means that the log has commits which the rows lack, so whatever was decided from them is void.
var errBehind = errors.New("the log has moved on")

// append stores a commit. After a failure it reads the log's tail to learn what happened, and while that place is still
// free it offers the same bytes again, since an earlier try may yet land.
func (s *sequencer) append(ctx context.Context, number uint64, stored []byte) error {
	try := func() error {
		tryCtx, cancel := context.WithTimeout(ctx, logTimeout)
		defer cancel()
		failure := s.Log.Append(tryCtx, number, stored)
		if failure == nil {
			return nil
		}
		switch err := s.confirmHead(ctx); {
		case errors.Is(err, errBehind):
			return s.compareStored(ctx, number, stored)
		case isCoded(err):
			return backoff.Permanent(err)
		case errors.Is(failure, ErrNoSpace):
			return backoff.Permanent(failure)
		}
		return failure
	}
	return backoff.Retry(try, backoff.WithContext(backoff.WithMaxRetries(s.chance.appendPauses(), appendAttempts-1), ctx))
}

func (s *sequencer) compareStored(ctx context.Context, number uint64, stored []byte) error {
	return backoff.Permanent(readLog(ctx, s.Log, number, number, func(record Record) error {
		if !bytes.Equal(record.Stored, stored) {
			return errBehind
		}
		return nil
	}))
}

// confirmHead checks that the log ends where the rows do.
func (s *sequencer) confirmHead(ctx context.Context) error {
	last, err := lastOf(ctx, s.Log)
	switch {
	case err != nil:
		return err
	case last > s.fold.head.Number:
		return errBehind
	case last < s.fold.head.Number:
		return lostTail(last, s.fold.head.Number)
	}
	return nil
}

func lostTail(last, known uint64) error {
	return chain.Damaged(last+1, "it ends before that one, but commit %d had been stored, so data was lost", known)
}
