package logstore

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"

	"github.com/berthworks/berth/internal/engine"
)

// A record in one of JetStream's block files is, in little-endian order: its whole length (4 bytes, with the top bit set
// if it has headers), sequence (8), time (8), the subject's length (2), the subject, the headers' length (4) and the
// headers if any, the message, and a HighwayHash (8) of all that but for the three lengths.
const (
	recordHeaderSize = 22
	recordHashSize   = 8
	hasHeadersBit    = 1 << 31
	// Sequences with either of their top bits set mark erased messages, which a log never has.
	firstMarkedSequence = 1 << 62
)

func streamDir(dir string) string {
	return filepath.Join(dir, "jetstream", account, "streams", StreamName)
}

type block struct {
	stream string
	index  int
	path   string
}

func listBlocks(dir string) ([]block, error) { return listBlocksOf(streamDir(dir)) }

// listBlocksOf takes the folder of a stream or of a Raft group, which bears its name.
func listBlocksOf(folder string) ([]block, error) {
	messages := filepath.Join(folder, "msgs")
	files, err := os.ReadDir(messages)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var blocks []block
	for _, file := range files {
		name, isBlock := strings.CutSuffix(file.Name(), ".blk")
		if index, err := strconv.Atoi(name); isBlock && err == nil {
			blocks = append(blocks, block{filepath.Base(folder), index, filepath.Join(messages, file.Name())})
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return a.index - b.index })
	return blocks, err
}

func holdsRecords(dir string) bool {
	blocks, err := listBlocks(dir)
	return err != nil || slices.ContainsFunc(blocks, func(b block) bool {
		info, err := os.Stat(b.path)
		return err != nil || info.Size() > 0
	})
}

func (b block) checksum() hash.Hash64 {
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", b.stream, b.index))
	checksum, _ := highwayhash.New64(key[:]) // which only a key of another size fails
	return checksum
}

type span struct{ offset, length int }

// records yields the intact records in the block's data, and where each lies.
func (b block) records(data []byte) iter.Seq2[span, engine.Record] {
	return func(yield func(span, engine.Record) bool) {
		checksum := b.checksum()
		for offset := 0; offset < len(data); {
			record, length := parseRecord(data[offset:], checksum)
			if length > 0 && !yield(span{offset, length}, record) {
				return
			}
			offset += max(length, 1)
		}
	}
}

func isCommit(record engine.Record) bool {
	return record.Number > 0 && record.Number < firstMarkedSequence
}

// walk passes each intact record of the block to found, and the offset of each stretch that is none to damaged.
func (b block) walk(found func(engine.Record) error, damaged func(offset int)) error {
	data, err := os.ReadFile(b.path)
	if err != nil {
		return err
	}
	end := 0
	for at, record := range b.records(data) {
		if at.offset > end {
			damaged(end)
		}
		if end = at.offset + at.length; !isCommit(record) {
			continue
		}
		if err := found(record); err != nil {
			return err
		}
	}
	if end < len(data) {
		damaged(end)
	}
	return nil
}

// layout returns the length of the record at the start of data, or 0 if none fits, and where its subject ends and its body
// starts.
func layout(data []byte) (length, subjectEnd, bodyStart int) {
	if len(data) < recordHeaderSize+recordHashSize {
		return 0, 0, 0
	}
	word := binary.LittleEndian.Uint32(data)
	length = int(word &^ hasHeadersBit)
	subjectEnd = recordHeaderSize + int(binary.LittleEndian.Uint16(data[20:]))
	if bodyStart = subjectEnd; word&hasHeadersBit != 0 {
		bodyStart += 4
	}
	if length > len(data) || bodyStart > length-recordHashSize {
		return 0, 0, 0
	}
	return length, subjectEnd, bodyStart
}

// sumRecord returns the length of the record at the start of data, or 0, and the checksum that it should have.
func sumRecord(data []byte, checksum hash.Hash64) (int, uint64) {
	length, subjectEnd, bodyStart := layout(data)
	if length == 0 {
		return 0, 0
	}
	checksum.Reset()
	checksum.Write(data[4:20])
	checksum.Write(data[recordHeaderSize:subjectEnd])
	checksum.Write(data[bodyStart : length-recordHashSize])
	return length, checksum.Sum64()
}

// parseRecord returns the record at the start of data and its length, which is 0 if there is no intact one.
func parseRecord(data []byte, checksum hash.Hash64) (engine.Record, int) {
	length, sum := sumRecord(data, checksum)
	bodyEnd := length - recordHashSize
	if length == 0 || sum != binary.LittleEndian.Uint64(data[bodyEnd:]) {
		return engine.Record{}, 0
	}
	_, subjectEnd, bodyStart := layout(data)
	if bodyStart > subjectEnd {
		// The checksum leaves out the headers' length, but they end in a blank line.
		bodyStart += int(binary.LittleEndian.Uint32(data[subjectEnd:]))
		if bodyStart > bodyEnd || string(data[bodyStart-4:bodyStart]) != "\r\n\r\n" {
			return engine.Record{}, 0
		}
	}
	return engine.Record{Number: binary.LittleEndian.Uint64(data[4:]), Stored: data[bodyStart:bodyEnd]}, length
}

// check names the first damage in the newest blocks. What lies after the last intact record and after commit
// acknowledged is a write that was cut off or is under way, which nobody was told of.
func check(dir string, newest int, acknowledged uint64) error {
	blocks, err := listBlocks(dir)
	if err != nil {
		return err
	}
	whole := newest >= len(blocks)
	var last uint64
	var damage string
	for _, b := range blocks[max(len(blocks)-newest, 0):] {
		err := b.walk(func(record engine.Record) error {
			if last == 0 && !whole {
				last = record.Number - 1
				if damage != "" {
					last--
				}
			}
			if damage == "" && record.Number != last+1 {
				damage = fmt.Sprintf("it is missing before commit %d in %s", record.Number, b.path)
			}
			if damage != "" {
				return engine.Damaged(last+1, damage)
			}
			last = record.Number
			return nil
		}, func(offset int) {
			if damage == "" {
				damage = fmt.Sprintf("the record at byte %d of %s fails its checksum", offset, b.path)
			}
		})
		if err != nil {
			return err
		}
	}
	if damage != "" && last < acknowledged {
		return engine.Damaged(last+1, damage)
	}
	return nil
}

// Salvage reads what is intact in the store at dir, without changing it.
func Salvage(dir string) engine.Salvage {
	return func(found func(engine.Record) error) (last uint64, err error) {
		blocks, err := listBlocks(dir)
		for i := 0; err == nil && i < len(blocks); i++ {
			err = blocks[i].walk(func(record engine.Record) error {
				if record.Number <= last {
					return nil
				}
				last = record.Number
				return found(record)
			}, func(int) {})
		}
		return last, err
	}
}
