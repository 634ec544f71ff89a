package engine

import (
	"context"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/reread"
)

const (
	// readBatch is how many commits one read of the log asks for.
	readBatch = 1024
	// readAttempts is how often a commit that is missing or wrong is asked for. Each time another replica may answer.
	readAttempts = 8
	// logTimeout bounds one call to the log.
	logTimeout = 5 * time.Second
)

// readLog passes the commits from first through last to accept, and never skips one. A commit that is missing, or that
// accept calls damaged, is read again before the damage is believed.
func readLog(ctx context.Context, log Log, first, last uint64, accept func(Record) error) error {
	for failures := 0; first <= last; {
		records, err := readOnce(reread.After(ctx, failures), log, first, int(min(last-first+1, readBatch)))
		if err != nil {
			return err
		}
		for i := 0; err == nil && first <= last && i < max(len(records), 1); i++ {
			if len(records) == 0 || records[i].Number != first {
				err = chain.Damaged(first, "it is missing or unreadable")
			} else if err = accept(records[i]); err == nil {
				first, failures = first+1, 0
			}
		}
		if err == nil {
			continue
		}
		if failures++; protocol.CodeOf(err) != protocol.CodeLogDamaged || failures == readAttempts {
			return err
		}
	}
	return nil
}

func readOnce(ctx context.Context, log Log, from uint64, limit int) ([]Record, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	return log.Read(ctx, from, limit)
}

func lastOf(ctx context.Context, log Log) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	return log.Last(ctx)
}

// checkedCommit is a commit that follows its predecessor, ready to be folded.
type checkedCommit struct {
	*events.Commit
	payloads []events.Payload
	head     chain.Head
	size     int
}

// chunkBytes is how much of the log is handed from the decoder to the fold, and stored, at a time.
const chunkBytes = 4 << 20

// readChain checks and decodes the commits after head through last, and sends them in chunks. It runs beside the fold.
func readChain(ctx context.Context, log Log, head chain.Head, last uint64, chunks chan<- []checkedCommit) error {
	var chunk []checkedCommit
	size := 0
	return readLog(ctx, log, head.Number+1, last, func(record Record) error {
		commit, next, err := head.Follow(record.Stored)
		if err != nil {
			return err
		}
		payloads, err := chain.Payloads(commit)
		if err != nil {
			return err
		}
		head, chunk = next, append(chunk, checkedCommit{commit, payloads, next, len(record.Stored)})
		if size += len(record.Stored); size < chunkBytes && head.Number < last {
			return nil
		}
		select {
		case chunks <- chunk:
			chunk, size = nil, 0
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
