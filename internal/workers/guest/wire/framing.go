package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

const (
	lengthSize = 4
	maxChunk   = 1 << 20
	// maxText is how many characters of a guest's own words are kept.
	maxText = 500
)

// ErrTooLarge marks a message past its limit.
var ErrTooLarge = errors.New("the message is too large")

// Encode returns a message's wire form: its little-endian 32-bit length, then JSON.
func Encode(message any, limit int) ([]byte, error) {
	text, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	if len(text) > limit {
		return nil, ErrTooLarge
	}
	return appendChunk(make([]byte, 0, lengthSize+len(text)), text), nil
}

// Read decodes one message, and reads nothing past it.
func Read(r io.Reader, message any, limit int) error {
	length, err := readLength(r, limit)
	if err != nil {
		return err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return cutOff(err)
	}
	return json.Unmarshal(text, message)
}

// BodyWriter sends a body as chunks, each after its length. An empty chunk ends it, so a cut shows.
type BodyWriter struct{ To io.Writer }

func (b BodyWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); {
		chunk := p[sent:min(len(p), sent+maxChunk)]
		if _, err := b.To.Write(binary.LittleEndian.AppendUint32(nil, uint32(len(chunk)))); err != nil {
			return sent, err
		}
		if _, err := b.To.Write(chunk); err != nil {
			return sent, err
		}
		sent += len(chunk)
	}
	return len(p), nil
}

// End says that the body is whole.
func (b BodyWriter) End() error {
	_, err := b.To.Write(make([]byte, lengthSize))
	return err
}

// BodyReader reads what a BodyWriter sent. It returns io.EOF only at the end mark.
type BodyReader struct {
	From  io.Reader
	left  int
	ended bool
	// The part of a length that has come, so that a read can time out and be repeated.
	head    [lengthSize]byte
	headLen int
}

func (b *BodyReader) Read(p []byte) (n int, err error) {
	if b.left == 0 && !b.ended {
		n, err := io.ReadFull(b.From, b.head[b.headLen:])
		if b.headLen = (b.headLen + n) % lengthSize; err != nil {
			return 0, cutOff(err)
		}
		if b.left, err = checkLength(b.head, maxChunk); err != nil {
			return 0, err
		}
		b.ended = b.left == 0
	}
	if b.ended {
		return 0, io.EOF
	}
	n, err = b.From.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, cutOff(err)
}

// Printable makes a guest's own words safe to show: short, and without control characters.
func Printable(text string) string {
	var clean strings.Builder
	kept := 0
	for _, r := range text {
		if kept == maxText {
			break
		}
		if unicode.IsPrint(r) {
			clean.WriteRune(r)
			kept++
		}
	}
	return clean.String()
}

func appendChunk(b, chunk []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(chunk))), chunk...)
}

func readLength(r io.Reader, limit int) (int, error) {
	var head [lengthSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, cutOff(err)
	}
	return checkLength(head, limit)
}

func checkLength(head [lengthSize]byte, limit int) (int, error) {
	length := binary.LittleEndian.Uint32(head[:])
	if int64(length) > int64(limit) {
		return 0, fmt.Errorf("%w: %d bytes, past the limit of %d", ErrTooLarge, length, limit)
	}
	return int(length), nil
}

func cutOff(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
