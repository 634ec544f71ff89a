package audit

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events"
)

// The tree's file has a header, and then all the hashes in the order of tlog.StoredHashIndex. The header holds the number of
// leaves, and a MAC of the frontier and of the log's fingerprint at that position.
//
// A root is only ever worked out from a frontier that fits the MAC and from the log. The other hashes serve proofs, each of
// which is checked against the root before it leaves. So the file needs no sync, and no trust.
const (
	treeName   = "tree"
	headerSize = 2 * tlog.HashSize
	// growStep is how many leaves are added between two writes, and so what an interrupted catch-up loses.
	growStep = 1 << 14

	pageSize    = 4 << 10
	cachedPages = 64
)

// Log is what a tree is derived from.
type Log interface {
	// Fingerprint changes if any event up to the position does, and is empty if the log is shorter.
	Fingerprint(ctx context.Context, position uint64) (string, error)
	// Stored passes the events after one position and through another to visit, but for those that are lost.
	Stored(ctx context.Context, after, through uint64, visit func(position uint64, stored []byte) error) error
}

// Head is where a log stands.
type Head struct {
	Installation string
	Position     uint64
	Lost         []events.LostRange
}

type tree struct {
	log    Log
	secret []byte
	file   *os.File
	frontier
}

// openTree starts from nothing unless the file is whole and of this log.
func openTree(ctx context.Context, dir string, log Log, secret []byte) (*tree, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, treeName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	t := &tree{log: log, secret: secret, file: file}
	stored, found := t.readFrontier()
	header, err := t.header(ctx, found)
	if err == nil && hmac.Equal(header, stored) {
		t.frontier = found
	} else if err == nil {
		err = t.clear()
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return t, nil
}

func (t *tree) clear() error {
	t.frontier = frontier{}
	return t.file.Truncate(0)
}

// readFrontier returns no header if any of the two cannot be read.
func (t *tree) readFrontier() (header []byte, f frontier) {
	header = make([]byte, headerSize)
	if _, err := t.file.ReadAt(header, 0); err != nil || binary.BigEndian.Uint64(header)>>maxPositionBits != 0 {
		return nil, frontier{}
	}
	hashes := &hashReader{file: t.file}
	for size := int64(binary.BigEndian.Uint64(header)); f.size < size; {
		whole := span{f.size, f.size + 1<<(bits.Len64(uint64(size-f.size))-1)}
		root, err := hashes.read(whole.storedIndex())
		if err != nil {
			return nil, frontier{}
		}
		f = frontier{whole.hi, append(f.roots, root)}
	}
	return header, f
}

func (t *tree) header(ctx context.Context, f frontier) ([]byte, error) {
	fingerprint, err := t.log.Fingerprint(ctx, uint64(f.size))
	mac := hmac.New(sha256.New, t.secret)
	fmt.Fprintf(mac, "berth audit tree 1\n%d\n%v\n%s", f.size, f.roots, fingerprint)
	header := make([]byte, headerSize-sha256.Size)
	binary.BigEndian.PutUint64(header, uint64(f.size))
	return mac.Sum(header), err
}

// grow adds the leaves up to the head.
func (t *tree) grow(ctx context.Context, head Head) error {
	var hashes []byte
	for uint64(t.size) < head.Position {
		next, through := t.clone(), min(uint64(t.size)+growStep, head.Position)
		hashes = hashes[:0]
		add := func(position uint64, leaf []byte) error {
			if position != uint64(next.size)+1 {
				return fmt.Errorf("the audit tree got position %d after %d", position, next.size)
			}
			hashes = next.add(tlog.RecordHash(leaf), hashes)
			return nil
		}
		lost := holes{head.Lost, uint64(t.size)}
		addLost := func(position uint64) error { return add(position, []byte(lostLeaf)) }
		err := t.log.Stored(ctx, uint64(t.size), through, func(position uint64, stored []byte) error {
			if err := lost.before(position, addLost); err != nil {
				return err
			}
			return add(position, stored)
		})
		if err == nil {
			err = lost.before(through+1, addLost)
		}
		if err == nil && uint64(next.size) != through {
			err = fmt.Errorf("the audit tree got no event after position %d", next.size)
		}
		if err == nil {
			err = t.store(ctx, next, hashes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) store(ctx context.Context, next frontier, hashes []byte) error {
	header, err := t.header(ctx, next)
	if err == nil {
		_, err = t.file.WriteAt(hashes, offsetOf(tlog.StoredHashCount(t.size)))
	}
	if err == nil {
		_, err = t.file.WriteAt(header, 0)
	}
	if err == nil {
		t.frontier = next
	}
	return err
}

func offsetOf(index int64) int64 { return headerSize + index*tlog.HashSize }

// hashReader keeps a few pages, since most of what one proof needs lies beside what the last one did.
type hashReader struct {
	file  *os.File
	pages [cachedPages]struct {
		start int64
		data  []byte
	}
}

func (r *hashReader) read(index int64) (tlog.Hash, error) {
	offset := offsetOf(index)
	page := &r.pages[uint64(offset)/pageSize%cachedPages]
	within := offset % pageSize
	if page.start != offset-within || int64(len(page.data)) < within+tlog.HashSize {
		if page.data == nil {
			page.data = make([]byte, pageSize)
		}
		page.start = offset - within
		size, err := r.file.ReadAt(page.data[:pageSize], page.start)
		if page.data = page.data[:size]; int64(size) < within+tlog.HashSize {
			return tlog.Hash{}, fmt.Errorf("reading hash %d of the audit tree: %w", index, err)
		}
	}
	return tlog.Hash(page.data[within:]), nil
}

// ReadHashes implements tlog.HashReader.
func (r *hashReader) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	hashes = make([]tlog.Hash, len(indexes))
	for i := 0; i < len(indexes) && err == nil; i++ {
		hashes[i], err = r.read(indexes[i])
	}
	return hashes, err
}
