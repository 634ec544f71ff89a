package workflow

import (
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

// LiveRuns is the count that an owner's limit is held against.
var LiveRuns = owned

type emptyStore struct{ state.Store }

func (emptyStore) Get([]byte, func([]byte) error) error             { return nil }
func (emptyStore) Scan(_, _ []byte, _ func(_, _ []byte) bool) error { return nil }

// The count is planted, since starting so many takes too long.
func TestAnOwnerHasSoManyLiveRuns(t *testing.T) {
	tx := state.NewTx(emptyStore{})
	owned.Put(tx, access.Admin, 249_999)
	want.Equal(t, checkOwner(&tx.View, access.Admin) == nil, true)
	owned.Put(tx, access.Admin, 250_000)
	want.Equal(t, checkOwner(&tx.View, access.Admin).Code, protocol.CodeLimitReached)
}
