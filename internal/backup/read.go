package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// maxWhy bounds what is kept of the reason for a loss.
const maxWhy = 500

// Failed is the word of a backup's writer that it could not finish.
type Failed struct{ Cause *protocol.Error }

func (f Failed) Error() string { return f.Cause.Error() }

// Sink takes what a backup holds. Until Reader.Drain has succeeded, none of it is known to be whole.
type Sink interface {
	// Commit may not keep stored.
	Commit(number uint64, stored []byte) error
	Item(item Item, content io.Reader) error
	// Void takes back the latest item, and whatever Item returned for it.
	Void(item Item) error
}

// Discard is the Sink for a reader that only checks a backup.
type Discard struct{}

// Commit implements Sink.
func (Discard) Commit(uint64, []byte) error { return nil }

// Item implements Sink.
func (Discard) Item(Item, io.Reader) error { return nil }

// Void implements Sink.
func (Discard) Void(Item) error { return nil }

// Reader reads a backup, which it does not trust.
type Reader struct {
	Header Header

	in      *bufio.Reader
	digest  hash.Hash
	offset  int64
	buffer  []byte
	summary protocol.Backup
}

// NewReader reads a backup's header.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(from, bufferSize), digest: sha256.New(), buffer: make([]byte, frameHead+maxContent+frameTail)}
	start, err := r.in.Peek(len(magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if string(start) != magic {
		return nil, protocol.Errorf(protocol.CodeBackupDamaged, "give a file that `berth backup` wrote; if it was compressed or encrypted, undo that first",
			"the file does not start as a backup does")
	}
	r.consume(start)
	_, _ = r.in.Discard(len(magic))
	frameType, content, err := r.frame()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(content, &r.Header)
	switch {
	case frameType == frameHeader && r.Header.Format > format:
		return nil, protocol.Errorf(protocol.CodeFormatTooNew, "upgrade berth", "the backup has format %d, and this berth reads up to format %d", r.Header.Format, format)
	case frameType != frameHeader || err != nil || r.Header.Format < 1 || r.Header.Commit == 0:
		return nil, Damaged("its header is malformed")
	}
	r.summary = protocol.Backup{
		Installation: r.Header.Installation, Incarnation: r.Header.Incarnation, TakenAt: r.Header.TakenAt, Position: r.Header.Position,
		Missing: []protocol.Missing{},
	}
	return r, nil
}

func (r *Reader) consume(data []byte) {
	r.digest.Write(data)
	r.offset += int64(len(data))
}

func (r *Reader) fill(data []byte) error {
	_, err := io.ReadFull(r.in, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Damaged("it is cut off, in the frame at byte %d", r.offset)
	}
	return err
}

// frame returns the next one, whose content lasts until the one after. That of an end has been checked.
func (r *Reader) frame() (frameType byte, content []byte, _ error) {
	head := r.buffer[:frameHead]
	if err := r.fill(head); err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(head[1:])
	if length > maxContent {
		return 0, nil, Damaged("the frame at byte %d has an impossible length", r.offset)
	}
	whole := r.buffer[:frameHead+length+frameTail]
	if err := r.fill(whole[frameHead:]); err != nil {
		return 0, nil, err
	}
	frameType, content = head[0], whole[frameHead:frameHead+length]
	var failure protocol.Error
	switch {
	case checksum(head, content) != binary.BigEndian.Uint32(whole[frameHead+length:]):
		return 0, nil, Damaged("the frame at byte %d fails its checksum", r.offset)
	case frameType == frameEnd && !bytes.Equal(content, r.digest.Sum(nil)):
		return 0, nil, Damaged("its digest is not that of its content, so frames were dropped, moved or changed")
	case frameType == frameFailed && json.Unmarshal(content, &failure) == nil:
		return 0, nil, Failed{&failure}
	}
	r.consume(whole)
	return frameType, content, nil
}

func (r *Reader) misplaced() error {
	return Damaged("the frame before byte %d does not belong there", r.offset)
}

// Drain passes all that follows the header to sink, and says what that was.
func (r *Reader) Drain(sink Sink) (protocol.Backup, error) {
	for {
		frameType, content, err := r.frame()
		switch {
		case err != nil:
		case frameType == frameCommit:
			err = r.commit(sink, content)
		case frameType == frameItem:
			err = r.item(sink, content)
		case frameType == frameEnd:
			r.summary.Size, r.summary.SHA256 = r.offset, hex.EncodeToString(r.digest.Sum(nil))
			return r.summary, r.end()
		default:
			err = r.misplaced()
		}
		if err != nil {
			return protocol.Backup{}, err
		}
	}
}

func (r *Reader) end() error {
	switch _, err := r.in.ReadByte(); {
	case err == nil:
		return Damaged("it goes on after its end, at byte %d", r.offset)
	case !errors.Is(err, io.EOF):
		return err
	case r.summary.Commits != r.Header.Commit:
		return Damaged("it has %d of its %d commits", r.summary.Commits, r.Header.Commit)
	}
	return nil
}

func (r *Reader) commit(sink Sink, stored []byte) error {
	r.summary.Commits++
	switch number := r.summary.Commits; {
	case number > r.Header.Commit || len(stored) == 0 || len(stored) > events.MaxCommitSize:
		return r.misplaced()
	case number == r.Header.Commit:
		if sum := sha256.Sum256(stored); hex.EncodeToString(sum[:]) != r.Header.Hash {
			return Damaged("its last commit is not the one that its header names")
		}
	}
	return sink.Commit(r.summary.Commits, stored)
}

func (r *Reader) item(sink Sink, encoded []byte) error {
	var item Item
	if json.Unmarshal(encoded, &item) != nil || !item.valid() {
		return Damaged("the item before byte %d has a kind or a name that is not allowed", r.offset)
	}
	content := &itemReader{r: r}
	sinkErr := sink.Item(item, content)
	// A sink that fails may only have met the end of an item that turns out to be lost, or damage.
	_, err := io.Copy(io.Discard, content)
	if lost, ok := errors.AsType[Lost](err); ok {
		r.summary.Missing = append(r.summary.Missing, protocol.Missing{Kind: string(item.Kind), Name: item.Name, Why: string(lost)})
		return sink.Void(item)
	} else if err != nil {
		return err
	}
	switch item.Kind {
	case Key:
		r.summary.Keys++
	case Blob:
		r.summary.Blobs++
	case Saved:
		r.summary.Saved++
	case Upload:
		r.summary.Uploads++
	}
	return sinkErr
}

type itemReader struct {
	r    *Reader
	rest []byte
	err  error
}

func (i *itemReader) Read(into []byte) (int, error) {
	for len(i.rest) == 0 {
		if i.err != nil {
			return 0, i.err
		}
		switch frameType, content, err := i.r.frame(); {
		case err != nil:
			i.err = err
		case frameType == frameData:
			i.rest = content
		case frameType == frameWhole:
			i.err = io.EOF
		case frameType == frameLost:
			i.err = Lost(content[:min(len(content), maxWhy)])
		default:
			i.err = i.r.misplaced()
		}
	}
	n := copy(into, i.rest)
	i.rest = i.rest[n:]
	return n, nil
}
