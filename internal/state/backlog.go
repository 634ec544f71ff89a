package state

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// A backlog is measured in the bytes of the commits that made it.
const (
	// writeFrom starts a write in the background.
	writeFrom = 2 << 20
	// waitFrom makes the next commit wait for the store.
	waitFrom = 2 * writeFrom
	// longWalk is how many unwritten rows a scan may have to look at before it has them written.
	longWalk = 512
)

// Backlog stands before a Store, and holds committed rows until someone wants to read them or there are many. So a row
// that changes often is encoded and stored seldom, and never by the goroutine that decides. A crash loses them, as it may
// any of a Store's latest steps. Any goroutine may call its methods.
type Backlog struct {
	store Store

	// writer is held for the whole of a write, so that layers reach the store in order.
	writer     sync.Mutex
	encoder    encoder
	background sync.WaitGroup

	// still is read-locked by a Glance, during which rows neither come nor leave for the store. It is taken before mu.
	still sync.RWMutex

	mu sync.Mutex
	// open takes the rows of new commits, while those of writing are on their way to the store and no longer change.
	open, writing, spare *layer
	started              bool  // a write in the background
	failure              error // after which the store has a gap, until Reset

	committed, written atomic.Uint64
	// refills is odd from a Reset until Refilled.
	refills atomic.Uint64
}

// NewBacklog returns an empty one. It must be the store's only writer.
func NewBacklog(store Store) *Backlog { return &Backlog{store: store, open: newLayer()} }

// Snapshot is Store.Snapshot of all that has been committed. Between Reset and Refilled it fails with ErrDamaged.
func (b *Backlog) Snapshot(read func(Reader) error) error {
	before := b.refills.Load()
	if err := b.Flush(); err != nil {
		return err
	}
	return b.snapshotUnlessRefilling(before, read)
}

// Glance is Read for a query of a few rows, which is spared their storing and decoding. In return the next commit waits for
// it, and it gets the very rows that the Tx has, so nobody may change what they point to.
func (b *Backlog) Glance(query func(*View) error) error {
	b.still.RLock()
	defer b.still.RUnlock()
	b.mu.Lock()
	before, failure := b.refills.Load(), b.failure
	b.mu.Unlock()
	if failure != nil {
		return failure
	}
	return b.snapshotUnlessRefilling(before, func(rows Reader) error { return (&View{base: rows, backlog: b}).answer(query) })
}

func (b *Backlog) snapshotUnlessRefilling(before uint64, read func(Reader) error) error {
	return b.store.Snapshot(func(rows Reader) error {
		if before%2 == 1 || b.refills.Load() != before {
			return fmt.Errorf("%w: their rebuild has not ended", ErrDamaged)
		}
		return read(rows)
	})
}

// Flush stores all that has been committed. Those who call it at once share a write.
func (b *Backlog) Flush() error {
	wanted := b.committed.Load()
	if b.written.Load() >= wanted {
		return nil
	}
	b.writer.Lock()
	defer b.writer.Unlock()
	if b.written.Load() >= wanted {
		return nil
	}
	b.mu.Lock()
	if b.failure != nil {
		defer b.mu.Unlock()
		return b.failure
	}
	rows, through := b.open, b.committed.Load()
	b.open, b.writing, b.spare = b.spare.orNew(), rows, nil
	b.mu.Unlock()

	err := b.store.Write(func(w Writer) error { return b.encoder.write(w, rows) })

	b.change(func() {
		if b.failure = err; err == nil {
			b.writing = nil
			b.written.Store(through)
		}
	})
	if err == nil {
		b.recycle(rows)
	}
	return err
}

// change is for all that adds rows or takes them away.
func (b *Backlog) change(act func()) {
	b.still.Lock()
	defer b.still.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	act()
}

func (b *Backlog) recycle(written *layer) {
	written.clear()
	b.spare = written // which only a holder of writer touches
}

// Reset throws all rows away, stored or not. If it fails, so does every commit until one succeeds.
func (b *Backlog) Reset() error {
	b.refills.Or(1)
	b.writer.Lock()
	defer b.writer.Unlock()
	err := b.store.Reset()
	b.change(func() {
		if b.open, b.writing, b.failure = newLayer(), nil, nil; err != nil {
			b.failure = fmt.Errorf("%w: they could not be thrown away: %w", ErrDamaged, err)
		}
		b.written.Store(b.committed.Load())
	})
	return err
}

// Refilled lets readers in again after Reset. The goroutine that resets calls it.
func (b *Backlog) Refilled() { b.refills.Add(b.refills.Load() % 2) }

// Close is Flush, after which no goroutine of the Backlog's is left. Nothing may be committed meanwhile.
func (b *Backlog) Close() error {
	b.background.Wait()
	return b.Flush()
}

// add takes the rows of commits of that size. It fails if earlier rows could not be stored.
func (b *Backlog) add(size int, fill func(*layer)) (failure error) {
	var lagging bool
	b.change(func() {
		fill(b.open)
		b.committed.Add(1)
		lagging, failure = b.open.size >= waitFrom, b.failure
		if b.open.size += size; b.open.size >= writeFrom && !lagging {
			b.startWriting()
		}
	})
	if lagging {
		return b.Flush()
	}
	return failure
}

// startWriting is called with mu held.
func (b *Backlog) startWriting() {
	if b.started {
		return
	}
	b.started = true
	b.background.Go(func() {
		_ = b.Flush() // the next commit or reader is told
		b.mu.Lock()
		b.started = false
		b.mu.Unlock()
	})
}

// get returns a row that may not have reached the store, or nil for one that was deleted. A nil Backlog has none.
func (b *Backlog) get(t *table, key string) (row any, found bool) {
	if b == nil {
		return nil, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	unwritten, found := b.open.tables[t].rows[key]
	if !found && b.writing != nil {
		unwritten, found = b.writing.tables[t].rows[key]
	}
	return unwritten.row, found
}

// each visits all that get would find in a table, a later version of a row after an earlier one.
func (b *Backlog) each(t *table, visit func(key string, row any)) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, rows := range []*layer{b.writing, b.open} {
		if rows != nil {
			for key, unwritten := range rows.tables[t].rows {
				visit(key, unwritten.row)
			}
		}
	}
	if len(b.open.tables[t].rows) > longWalk {
		b.startWriting()
	}
}
