// Package projections keeps what berth derives from the log, in Pebble, and answers questions from it.
//
//	store, err := projections.Open(dir, logger, releaseReserve)
//	err = state.Read(store, func(v *state.View) error {
//		page = projections.Boxes(v, actor, protocol.BoxListRequest{})
//		return nil
//	})
//
// Nothing here is precious: a store that is missing or damaged is made again from the log. The package is there for the
// root package to wire.
package projections

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/bloom"
	"github.com/cockroachdb/pebble/vfs"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Pebble counts its memory tables against the cache: two, and a third while flushes lag. Without C the cache is in Go's
	// heap, where each byte costs two, and the system caches the same files anyway.
	blockCacheSize = 2*memTableSize + 8<<20
	// memTableSize also bounds what a crash makes the next start fold again.
	memTableSize = 6 << 20
)

var errClosed = errors.New("the projections are closed")

// Store is a state.Store in one folder.
type Store struct {
	dir        string
	logger     *slog.Logger
	onDiskFull func()
	faults     *faults
	lastBatch  int // its bytes

	// mu keeps Reset and Close from taking db away under a snapshot.
	mu sync.RWMutex
	db *pebble.DB
}

// Open opens or creates the store. One that cannot be opened is replaced by an empty one. A write that finds the disk full
// calls onDiskFull and is tried once more.
func Open(dir string, logger *slog.Logger, onDiskFull func()) (*Store, error) {
	s := &Store{dir: dir, logger: logger, onDiskFull: onDiskFull}
	if err := s.open(); err != nil {
		logger.Warn("the projections cannot be opened and are thrown away", "error", err)
		return s, s.Reset()
	}
	return s, nil
}

func (s *Store) open() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	cache := pebble.NewCache(blockCacheSize)
	defer cache.Unref()
	s.faults = &faults{logger: s.logger, failed: make(chan struct{}, 1)}
	deeper := pebble.LevelOptions{FilterPolicy: bloom.FilterPolicy(10), TargetFileSize: 16 << 20}
	// These files are soon rewritten, so compressing them would be work for nothing.
	newest := pebble.LevelOptions{FilterPolicy: deeper.FilterPolicy, TargetFileSize: 8 << 20, Compression: pebble.NoCompression}
	s.db, err = pebble.Open(s.dir, &pebble.Options{
		Cache: cache, MemTableSize: memTableSize, MemTableStopWritesThreshold: 4,
		// Most keys are random, so each compaction rewrites much. Filters keep reads cheap with more levels waiting.
		L0CompactionThreshold: 12, L0StopWritesThreshold: 48,
		// The log is the write-ahead log. A batch is never split between memory tables, so what was flushed is whole.
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatNewest,
		Levels:             []pebble.LevelOptions{newest, deeper},
		FS:                 vfs.OnDiskFull(vfs.Default, s.onDiskFull),
		Logger:             s.faults,
		EventListener:      &pebble.EventListener{BackgroundError: s.faults.background},
	})
	return err
}

// Get implements state.Reader.
func (s *Store) Get(key []byte, use func([]byte) error) error {
	if s.db == nil {
		return damaged(errClosed)
	}
	return reader{s.db}.Get(key, use)
}

// Scan implements state.Reader.
func (s *Store) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	if s.db == nil {
		return damaged(errClosed)
	}
	return reader{s.db}.Scan(lower, upper, visit)
}

// Write implements state.Store.
func (s *Store) Write(fill func(state.Writer) error) error {
	if s.db == nil {
		return damaged(errClosed)
	}
	if s.faults.corrupt.Load() {
		return damaged(pebble.ErrCorruption)
	}
	batch := s.newBatch()
	defer batch.Close()
	if err := fill(writer{batch}); err != nil {
		return err
	}
	s.lastBatch = batch.Len()
	return damaged(batch.Commit(pebble.NoSync))
}

// newBatch spares a large one its growing. Pebble keeps the room of small ones by itself.
func (s *Store) newBatch() *pebble.Batch {
	if s.lastBatch < 1<<20 {
		return s.db.NewBatch()
	}
	return s.db.NewBatchWithSize(s.lastBatch + s.lastBatch/8)
}

// Snapshot implements state.Store.
func (s *Store) Snapshot(read func(state.Reader) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.db == nil {
		return damaged(errClosed)
	}
	snapshot := s.db.NewSnapshot()
	defer snapshot.Close()
	return read(reader{snapshot})
}

// Reset implements state.Store.
func (s *Store) Reset() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.discard(); err != nil {
		return err
	}
	return s.open()
}

// Discard closes the store and deletes its folder.
func (s *Store) Discard() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.discard()
}

func (s *Store) discard() error {
	if s.db != nil {
		_ = s.db.Close() // its complaints are about files that are about to go
		s.db = nil
	}
	return hostfs.RemoveAll(filepath.Dir(s.dir), s.dir)
}

// Close saves what is in memory, so that the next start has nothing to fold, and closes the store.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return nil
	}
	db := s.db
	s.db = nil
	if flushed, err := db.AsyncFlush(); err == nil {
		// Pebble tries a failed flush again for ever. Giving up costs only a longer start.
		select {
		case <-flushed:
		case <-s.faults.failed:
		}
	}
	return db.Close()
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", state.ErrDamaged, err)
}

type reader struct{ from pebble.Reader }

func (r reader) Get(key []byte, use func([]byte) error) error {
	value, closer, err := r.from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return damaged(err)
	}
	defer closer.Close()
	return use(value)
}

func (r reader) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	rows, err := r.from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return damaged(err)
	}
	defer rows.Close()
	for valid := rows.First(); valid; valid = rows.Next() {
		value, err := rows.ValueAndErr()
		if err != nil {
			return damaged(err)
		}
		if !visit(rows.Key(), value) {
			break
		}
	}
	return damaged(rows.Error())
}

// writer drops the batch's errors, which only an indexed batch can have.
type writer struct{ batch *pebble.Batch }

func (w writer) Set(key, value []byte)           { _ = w.batch.Set(key, value, nil) }
func (w writer) Delete(key []byte)               { _ = w.batch.Delete(key, nil) }
func (w writer) DeleteRange(lower, upper []byte) { _ = w.batch.DeleteRange(lower, upper, nil) }
