package logstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/minio/highwayhash"

	"github.com/berthworks/berth/internal/hostfs"
)

// JetStream saves an index of a stream's block files at a clean stop, and every two minutes or so. If one record has been
// written since, it drops the index and reads the whole log. Catching the index up spares it that.
//
// The file is indexHeader, varints in the order of encode, the last record's checksum, and a HighwayHash of all that.
const indexHeader = "\x0b\x04"

// index is that of a log: one subject, commits from 1 and nothing deleted.
type index struct {
	blocks  []summary
	lastSum [recordHashSize]byte
}

// summary is what the index says of one block file.
type summary struct {
	block, size, first, last uint64
	firstTime, lastTime      int64
}

func indexPath(dir string) string { return filepath.Join(streamDir(dir), "msgs", "index.db") }

func (x index) encode() []byte {
	oldest, newest := x.blocks[0], x.blocks[len(x.blocks)-1]
	var size uint64
	for _, b := range x.blocks {
		size += b.size
	}
	data := []byte(indexHeader)
	numbers := func(values ...uint64) {
		for _, value := range values {
			data = binary.AppendUvarint(data, value)
		}
	}
	numberAt := func(number uint64, time int64) { data = binary.AppendVarint(binary.AppendUvarint(data, number), time) }

	numbers(newest.last, size)
	numberAt(1, oldest.firstTime)
	numberAt(newest.last, newest.lastTime)
	numbers(1, uint64(len(logSubject)))
	data = append(data, logSubject...)
	numbers(newest.last, oldest.block, newest.block, uint64(len(x.blocks)))
	for _, b := range x.blocks {
		numbers(b.block, b.size)
		numberAt(b.first, b.firstTime-oldest.firstTime)
		numberAt(b.last, b.lastTime-oldest.firstTime)
		numbers(0, 0, 0) // deleted, expiring and scheduled messages
	}
	numbers(newest.block)
	data = append(data, x.lastSum[:]...)
	key := sha256.Sum256([]byte(StreamName))
	return binary.LittleEndian.AppendUint64(data, highwayhash.Sum64(data, key[:]))
}

// decodeIndex accepts only what encode gives back byte for byte. So an index that is damaged, or of another version of NATS,
// is left to JetStream.
func decodeIndex(data []byte) (x index, ok bool) {
	rest := bytes.NewReader(bytes.TrimPrefix(data, []byte(indexHeader)))
	number := func() uint64 {
		value, _ := binary.ReadUvarint(rest)
		return value
	}
	time := func() int64 {
		value, _ := binary.ReadVarint(rest)
		return value
	}
	skip := func(numbers int) {
		for range numbers {
			number()
		}
	}
	skip(3)
	base := time()
	skip(4 + len(logSubject) + 3) // each letter reads as a number
	for count := number(); count > 0 && rest.Len() > 0; count-- {
		x.blocks = append(x.blocks, summary{block: number(), size: number(), first: number(), firstTime: base + time(), last: number(), lastTime: base + time()})
		skip(3)
	}
	skip(1)
	_, _ = io.ReadFull(rest, x.lastSum[:])
	return x, len(x.blocks) > 0 && bytes.Equal(x.encode(), data)
}

// currentIndex returns the saved index with all that was written since. It returns nil unless that is only whole commits
// in their order, and the older files have the sizes that they had.
func currentIndex(dir string) (current []byte, isSaved bool) {
	saved, _ := os.ReadFile(indexPath(dir))
	known, ok := decodeIndex(saved)
	blocks, err := listBlocks(dir)
	if !ok || err != nil || len(blocks) < len(known.blocks) {
		return nil, false
	}
	finished := len(known.blocks) - 1
	var x index
	for i, b := range blocks {
		if i < finished {
			s := known.blocks[i]
			info, err := os.Stat(b.path)
			ok = err == nil && s.block == uint64(b.index) && s.size == uint64(info.Size())
			x.blocks = append(x.blocks, s)
		} else {
			ok = x.add(b)
		}
		if !ok {
			return nil, false
		}
	}
	if x.last() < known.last() {
		return nil, false
	}
	current = x.encode()
	return current, bytes.Equal(current, saved)
}

// saveIndex first syncs the last record, whose writer may have been killed before it could. JetStream would leave a gap for
// one that is in its index and not in its files.
func saveIndex(dir string, current []byte) error {
	blocks, err := listBlocks(dir)
	if err != nil {
		return err
	}
	newest, err := os.OpenFile(blocks[len(blocks)-1].path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(newest.Sync(), newest.Close()); err != nil {
		return err
	}
	return hostfs.WriteFile(indexPath(dir), current, 0o600)
}

func (x index) last() uint64 {
	if len(x.blocks) == 0 {
		return 0
	}
	return x.blocks[len(x.blocks)-1].last
}

// add reads the next block file, and reports whether it holds the next commits and nothing else.
func (x *index) add(b block) bool {
	data, err := os.ReadFile(b.path)
	if err != nil || len(data) == 0 {
		return false
	}
	s := summary{block: uint64(b.index), first: x.last() + 1, last: x.last()}
	for at, record := range b.records(data) {
		if uint64(at.offset) != s.size || record.Number != s.last+1 {
			return false
		}
		s.size, s.last, s.lastTime = s.size+uint64(at.length), record.Number, recordTime(data[at.offset:])
	}
	if s.size != uint64(len(data)) {
		return false
	}
	s.firstTime = recordTime(data)
	x.blocks, x.lastSum = append(x.blocks, s), [recordHashSize]byte(data[len(data)-recordHashSize:])
	return true
}

func recordTime(record []byte) int64 { return int64(binary.LittleEndian.Uint64(record[12:])) }
