package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/engine"
)

// A flaw is a place in a replica's files where the commits behind number after are not as they should be.
type flaw struct {
	block block
	after uint64
	// The stretch that holds no intact record. With a length of 0, commits are missing and have left no trace.
	offset, length int
}

func (f flaw) error() error {
	if f.length == 0 {
		return engine.Damaged(f.after+1, "it is missing from "+f.block.path)
	}
	return engine.Damaged(f.after+1, fmt.Sprintf("the record at byte %d of %s fails its checksum", f.offset, f.block.path))
}

// surveyor lists the flaws of a replica. Unlike a single node it needs no anchor: Raft replays a write that was cut off.
type surveyor struct {
	dir string
	// newest, unless 0, is how many block files to read.
	newest int
	// crashed says that whatever follows the last intact record may be a write that was cut off.
	crashed bool
	// between is called before each block file, and ends the survey by returning false.
	between func() bool
}

func (s surveyor) flaws() (flaws []flaw, err error) {
	blocks, err := listBlocks(s.dir)
	if err != nil {
		return nil, err
	}
	inStep := s.newest == 0 || s.newest >= len(blocks)
	if !inStep {
		blocks = blocks[len(blocks)-s.newest:]
	}
	var last uint64
	for i, b := range blocks {
		if s.between != nil && !s.between() {
			break
		}
		data, err := os.ReadFile(b.path)
		if err != nil {
			return nil, err
		}
		end := 0
		for at, record := range b.records(data) {
			if at.offset > end {
				flaws, inStep = append(flaws, flaw{b, last, end, at.offset - end}), false
			}
			if end = at.offset + at.length; !isCommit(record) {
				continue
			}
			if inStep && record.Number != last+1 {
				flaws = append(flaws, flaw{block: b, after: last})
			}
			last, inStep = record.Number, true
		}
		if end < len(data) && (i < len(blocks)-1 || !s.crashed && !isCutOff(data[end:])) {
			flaws, inStep = append(flaws, flaw{b, last, end, len(data) - end}), false
		}
	}
	return flaws, nil
}

// isCutOff reports whether data is the start of a record, as a write that is under way leaves it.
func isCutOff(data []byte) bool {
	return len(data) < recordHeaderSize || int(binary.LittleEndian.Uint32(data)&^hasHeadersBit) > len(data)
}

// raftDirs lists the folders of the stream's Raft groups, of which there is one but for a moment.
func raftDirs(dir string) (dirs []string) {
	root := filepath.Join(dir, "jetstream", systemAccount, "_js_")
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if entry.Name() != "_meta_" {
			dirs = append(dirs, filepath.Join(root, entry.Name()))
		}
	}
	return dirs
}

// checkRaftLog looks for damage inside the Raft log of a stopped server. JetStream would cut the log off there, and then
// vote as if it had never acknowledged the rest.
func checkRaftLog(dir string, crashed bool) error {
	for _, group := range raftDirs(dir) {
		blocks, err := listBlocksOf(group)
		if err != nil {
			return err
		}
		for i, b := range blocks {
			data, err := os.ReadFile(b.path)
			if err != nil {
				return err
			}
			end, broken := 0, false
			for at := range b.records(data) {
				end, broken = at.offset+at.length, broken || at.offset > end
			}
			if broken || end < len(data) && (i < len(blocks)-1 || !crashed) {
				return fmt.Errorf("a record of %s fails its checksum", b.path)
			}
		}
	}
	return nil
}

// maxLentBytes ends a loan of records. With one more of the largest size it still fits a message.
const maxLentBytes = 256 << 10

// lend returns the intact records from that number on, as they lie in this replica's files.
func lend(dir string, from uint64) (lent []byte) {
	blocks, _ := listBlocks(dir)
	for i := len(blocks) - 1; i >= 0 && lent == nil; i-- {
		if i > 0 && blocks[i].firstNumber() > from {
			continue
		}
		data, _ := os.ReadFile(blocks[i].path)
		next, lowest := from, uint64(firstMarkedSequence)
		for at, record := range blocks[i].records(data) {
			if lowest = min(lowest, record.Number); record.Number == next && len(lent) < maxLentBytes {
				lent, next = append(lent, data[at.offset:at.offset+at.length]...), next+1
			}
		}
		if lowest < from {
			break
		}
	}
	return lent
}

// firstNumber is only a hint, since it checks nothing.
func (b block) firstNumber() uint64 {
	file, err := os.Open(b.path)
	if err != nil {
		return 0
	}
	defer file.Close()
	var header [recordHeaderSize]byte
	_, _ = io.ReadFull(file, header[:])
	return binary.LittleEndian.Uint64(header[4:])
}

var errUnmendable = errors.New("the other replicas' records do not fit the gap")

// mend writes borrowed records over the flaw. Replicas store the same bytes but for the checksum, whose key differs from
// file to file, so the file becomes again what it was.
func (f flaw) mend(borrow func(from uint64) ([]byte, error)) error {
	var patch []byte
	checksum := f.block.checksum()
	for next := f.after + 1; len(patch) < f.length; {
		lent, err := borrow(next)
		if err != nil {
			return err
		}
		for len(lent) > 0 && len(patch) < f.length {
			length, sum := sumRecord(lent, checksum)
			if length == 0 || binary.LittleEndian.Uint64(lent[4:]) != next {
				return errUnmendable
			}
			patch = binary.LittleEndian.AppendUint64(append(patch, lent[:length-recordHashSize]...), sum)
			lent, next = lent[length:], next+1
		}
	}
	if f.length == 0 || len(patch) != f.length {
		return errUnmendable
	}
	file, err := os.OpenFile(f.block.path, os.O_WRONLY, 0)
	if err != nil {
		return errors.Join(errUnmendable, err)
	}
	_, err = file.WriteAt(patch, int64(f.offset))
	return errors.Join(err, file.Sync(), file.Close())
}
