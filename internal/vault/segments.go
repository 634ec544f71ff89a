package vault

import (
	"bufio"
	"io"
	"slices"
)

// A ciphertext is a row of segments, so that large content need not be in memory. All but the last are full.
const (
	segmentSize   = 64 << 10
	tagSize       = 16
	sealedSegment = nonceSize + segmentSize + tagSize
)

// chain seals or opens the segments of one content, in their order.
type chain struct {
	key     *key
	lastTag []byte
}

// binding is authenticated with a segment, which can then be neither moved nor made the last.
func (c *chain) binding(more bool) []byte {
	binding := append([]byte(c.key.name), c.lastTag...)
	if more {
		binding = append(binding, 1)
	}
	return binding
}

func (c *chain) follow(sealed []byte) {
	c.lastTag = append(c.lastTag[:0], sealed[len(sealed)-tagSize:]...)
}

func (c *chain) seal(to, segment []byte, more bool) ([]byte, error) {
	to = c.key.cipher.Seal(to, nil, segment, c.binding(more))
	c.follow(to)
	return to, nil
}

func (c *chain) open(to, sealed []byte, more bool) ([]byte, error) {
	to, err := c.key.cipher.Open(to, nil, sealed, c.binding(more))
	if err != nil {
		return nil, unreadable("it does not fit key %s, so one of the two is damaged", c.key.name)
	}
	c.follow(sealed)
	return to, nil
}

// conversion is a chain's seal or open. It appends to its first argument.
type conversion func(to, segment []byte, more bool) ([]byte, error)

func (convert conversion) whole(to, from []byte, size int) (_ []byte, err error) {
	for ; len(from) > size; from = from[size:] {
		if to, err = convert(to, from[:size], true); err != nil {
			return nil, err
		}
	}
	return convert(to, from, false)
}

func (k *key) seal(content []byte) []byte {
	room := make([]byte, 0, len(content)+(len(content)/segmentSize+1)*(nonceSize+tagSize))
	ciphertext, _ := conversion((&chain{key: k}).seal).whole(room, content, segmentSize) // sealing never fails
	return ciphertext
}

func (k *key) open(ciphertext []byte) ([]byte, error) {
	return conversion((&chain{key: k}).open).whole(slices.Grow([]byte(nil), max(len(ciphertext)-nonceSize-tagSize, 0)), ciphertext, sealedSegment)
}

// converter is conversion.whole for a stream.
type converter struct {
	convert conversion
	size    int
	from    *bufio.Reader

	taken         int // from from
	buffer, ready []byte
	err           error // what follows ready
}

func newConverter(convert conversion, from io.Reader, size int) *converter {
	return &converter{convert: convert, size: size, from: bufio.NewReaderSize(from, size+1)}
}

func (k *key) sealing(content io.Reader) *converter {
	return newConverter((&chain{key: k}).seal, content, segmentSize)
}

func (k *key) opening(ciphertext io.Reader) *converter {
	return newConverter((&chain{key: k}).open, ciphertext, sealedSegment)
}

func (c *converter) Read(p []byte) (int, error) {
	if len(c.ready) == 0 && c.err == nil {
		c.err = c.next()
	}
	n := copy(p, c.ready)
	if c.ready = c.ready[n:]; len(c.ready) > 0 {
		return n, nil
	}
	return n, c.err
}

func (c *converter) next() error {
	segment, end := c.from.Peek(c.size + 1)
	if end != nil && end != io.EOF {
		return end
	}
	segment = segment[:min(len(segment), c.size)]
	converted, err := c.convert(c.buffer[:0], segment, end == nil)
	if err != nil {
		return err
	}
	_, _ = c.from.Discard(len(segment)) // they are in its buffer
	c.taken, c.buffer, c.ready = c.taken+len(segment), converted, converted
	return end
}
