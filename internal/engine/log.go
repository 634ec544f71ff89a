package engine

import (
	"context"
	"errors"
)

// ErrNoSpace is how a Log says that its disk is full.
var ErrNoSpace = errors.New("no space is left for the log")

// ErrNoQuorum is how a replicated Log says that it is between leaders, or has lost its majority.
var ErrNoQuorum = errors.New("the log has no leader that a majority of its replicas follow")

// Log is the durable, totally ordered list of commits. Several engines may share one.
type Log interface {
	// Append stores a commit under that number if the last one is number-1, and returns once it is on disk. After any
	// error the commit may or may not be stored, then or later.
	Append(ctx context.Context, number uint64, commit []byte) error
	// Last returns the number of the last commit as the log's leader knows it.
	Last(ctx context.Context) (uint64, error)
	// Read returns up to limit commits in order, starting at from. Any replica may answer, and leaves out what it lacks.
	Read(ctx context.Context, from uint64, limit int) ([]Record, error)
}

// Record is a commit's stored bytes.
type Record struct {
	Number uint64
	Stored []byte
}
