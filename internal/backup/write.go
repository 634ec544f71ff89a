package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/berthworks/berth/events/protocol"
)

const bufferSize = 256 << 10

// Writer writes a backup. Once a write has failed, all later ones do.
type Writer struct {
	out    *bufio.Writer
	digest hash.Hash
}

// NewWriter begins a backup.
func NewWriter(to io.Writer, header Header) *Writer {
	w := &Writer{out: bufio.NewWriterSize(to, bufferSize), digest: sha256.New()}
	header.Format = format
	_ = w.write([]byte(magic))
	_ = w.frameJSON(frameHeader, header)
	return w
}

func (w *Writer) write(parts ...[]byte) (err error) {
	for _, part := range parts {
		w.digest.Write(part)
		_, err = w.out.Write(part)
	}
	return err
}

func (w *Writer) frame(frameType byte, content []byte) error {
	head := binary.BigEndian.AppendUint32([]byte{frameType}, uint32(len(content)))
	return w.write(head, content, binary.BigEndian.AppendUint32(nil, checksum(head, content)))
}

func (w *Writer) frameJSON(frameType byte, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.frame(frameType, content)
}

// Commit adds the log's next commit.
func (w *Writer) Commit(stored []byte) error { return w.frame(frameCommit, stored) }

// Item adds what fill writes. If fill returns a Lost, the item is recorded as missing, whatever has been written of it.
func (w *Writer) Item(item Item, fill func(io.Writer) error) error {
	if !item.valid() {
		return fmt.Errorf("a backup cannot hold the %s %q", item.Kind, item.Name)
	}
	if err := w.frameJSON(frameItem, item); err != nil {
		return err
	}
	err := fill(itemWriter{w})
	if lost, ok := errors.AsType[Lost](err); ok {
		return w.frame(frameLost, []byte(lost))
	} else if err != nil {
		return err
	}
	return w.frame(frameWhole, nil)
}

type itemWriter struct{ w *Writer }

func (i itemWriter) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		part := data[written:min(len(data), written+maxContent)]
		if err := i.w.frame(frameData, part); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

// Finish ends the backup: as a whole one if failure is nil, and otherwise with word of that failure for its reader.
func (w *Writer) Finish(failure *protocol.Error) error {
	if failure != nil {
		_ = w.frameJSON(frameFailed, failure)
	} else {
		_ = w.frame(frameEnd, w.digest.Sum(nil))
	}
	return w.out.Flush()
}
