// Package terminal is what both ends of a terminal share: its frames, the clipboard filter, and recordings.
//
// A frame is a type byte, the little-endian 32-bit length of its payload, and the payload. A connection starts with a
// Hello from the viewer.
package terminal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
	"unicode"
)

// Type says what a Frame carries.
type Type byte

// The types of frame. Those below 16 go to the terminal's host, and the rest come back.
const (
	Hello      Type = 1
	Input      Type = 2
	Resize     Type = 3
	Restart    Type = 4
	Ping       Type = 5
	Output     Type = 16
	Exit       Type = 17
	Error      Type = 18
	Restarting Type = 19
	Status     Type = 20
)

// The flags of a Hello. A connection with neither is a viewer.
const (
	ControlOnly byte = 1
	QueryOnly   byte = 2
)

const (
	// MaxPayload is the most that one frame carries.
	MaxPayload = 1 << 20
	// MaxViewers is how many can share a terminal.
	MaxViewers = 32
	// HelloWait is how long a new connection has for its Hello.
	HelloWait = 10 * time.Second
	// PingEvery is how often a viewer shows that it is there.
	PingEvery = 5 * time.Second
	// Silence is how long it may fail to.
	Silence = 15 * time.Second

	headerSize = 5
	sizeSize   = 4
	maxHello   = 1024
	maxReason  = 500
)

// ErrMalformed marks bytes that break the protocol.
var ErrMalformed = errors.New("malformed terminal frame")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Frame is one message.
type Frame struct {
	Type    Type
	Payload []byte
}

// Append adds the frame's wire form to b.
func (f Frame) Append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, byte(f.Type)), uint32(len(f.Payload)))
	return append(b, f.Payload...)
}

// Write sends a frame in one call of w.
func Write(w io.Writer, f Frame) error {
	if len(f.Payload) > MaxPayload {
		return malformed("a payload of %d bytes is past the limit of %d", len(f.Payload), MaxPayload)
	}
	_, err := w.Write(f.Append(make([]byte, 0, headerSize+len(f.Payload))))
	return err
}

// Read reads one frame, of whatever type. It returns io.EOF only between frames.
func Read(r io.Reader) (Frame, error) { return read(r, MaxPayload) }

func read(r io.Reader, limit uint32) (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	length := binary.LittleEndian.Uint32(header[1:])
	if length > limit {
		return Frame{}, malformed("a payload of %d bytes is past the limit of %d", length, limit)
	}
	frame := Frame{Type(header[0]), make([]byte, length)}
	_, err := io.ReadFull(r, frame.Payload)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return frame, err
}

// ReadFromViewer reads a frame that may follow a Hello, and refuses any other.
func ReadFromViewer(r io.Reader) (Frame, error) {
	frame, err := Read(r)
	switch {
	case err != nil, frame.Type == Input:
	case frame.Type == Resize:
		_, err = ParseSize(frame.Payload)
	case frame.Type != Restart && frame.Type != Ping:
		err = malformed("type %d cannot follow a Hello", frame.Type)
	case len(frame.Payload) > 0:
		err = malformed("type %d has no payload", frame.Type)
	}
	return frame, err
}

// Size is that of a window. With a 0 in it, it stands for none.
type Size struct{ Cols, Rows int }

// Known reports whether it is the size of a window.
func (s Size) Known() bool { return s.Cols > 0 && s.Rows > 0 }

func appendPair(b []byte, first, second int) ([]byte, error) {
	if min(first, second) < 0 || max(first, second) > math.MaxInt16 {
		return nil, malformed("%d and %d must both be from 0 to %d", first, second, math.MaxInt16)
	}
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, uint16(first)), uint16(second)), nil
}

func parsePair(payload []byte) (first, second int, err error) {
	if len(payload) != sizeSize {
		return 0, 0, malformed("two 16-bit numbers take %d bytes, not %d", sizeSize, len(payload))
	}
	first, second = int(int16(binary.LittleEndian.Uint16(payload))), int(int16(binary.LittleEndian.Uint16(payload[2:])))
	if min(first, second) < 0 {
		return 0, 0, malformed("%d and %d must not be negative", first, second)
	}
	return first, second, nil
}

// Frame returns the Resize that asks for this size.
func (s Size) Frame() (Frame, error) {
	payload, err := appendPair(nil, s.Cols, s.Rows)
	return Frame{Resize, payload}, err
}

// ParseSize reads the payload of a Resize.
func ParseSize(payload []byte) (s Size, err error) {
	s.Cols, s.Rows, err = parsePair(payload)
	return s, err
}

// Greeting is the payload of a Hello.
type Greeting struct {
	Size
	Flags byte
	Token string
}

// Frame returns the Hello.
func (g Greeting) Frame() (Frame, error) {
	payload, err := appendPair(nil, g.Cols, g.Rows)
	return Frame{Hello, append(append(payload, g.Flags), g.Token...)}, err
}

// Send writes the Hello.
func (g Greeting) Send(w io.Writer) error {
	frame, err := g.Frame()
	if err != nil {
		return err
	}
	return Write(w, frame)
}

// ReadGreeting reads the frame that a connection must start with.
func ReadGreeting(r io.Reader) (Greeting, error) {
	frame, err := read(r, maxHello)
	switch {
	case err != nil:
		return Greeting{}, err
	case frame.Type != Hello:
		return Greeting{}, malformed("the first frame must be a Hello, and has type %d", frame.Type)
	case len(frame.Payload) <= sizeSize:
		return Greeting{}, malformed("a Hello needs a size and flags, and has %d bytes", len(frame.Payload))
	}
	g := Greeting{Flags: frame.Payload[sizeSize], Token: string(frame.Payload[sizeSize+1:])}
	if g.Flags&^(ControlOnly|QueryOnly) != 0 {
		return Greeting{}, malformed("the Hello has unknown flags: %#x", g.Flags)
	}
	g.Size, err = ParseSize(frame.Payload[:sizeSize])
	return g, err
}

// Audience is the payload of a Status. Remote counts those of the viewers that are outside the box.
type Audience struct{ Viewers, Remote int }

// Frame returns the Status.
func (a Audience) Frame() Frame {
	payload, _ := appendPair(nil, a.Viewers, a.Remote) // both are at most MaxViewers
	return Frame{Status, payload}
}

// ParseAudience reads the payload of a Status.
func ParseAudience(payload []byte) (a Audience, err error) {
	a.Viewers, a.Remote, err = parsePair(payload)
	if err == nil && (a.Viewers > MaxViewers || a.Remote > a.Viewers) {
		return Audience{}, malformed("a terminal cannot have %d viewers of whom %d are remote", a.Viewers, a.Remote)
	}
	return a, err
}

// ExitFrame tells a command's exit status.
func ExitFrame(status int) Frame {
	return Frame{Exit, binary.LittleEndian.AppendUint32(nil, uint32(status))}
}

// ErrorFrame tells why a connection ends.
func ErrorFrame(reason string) Frame { return Frame{Error, []byte(reason)} }

// Printable makes the payload of an Error safe to show: short, and without control characters.
func Printable(reason []byte) string {
	var kept []rune
	for _, r := range string(reason) {
		if unicode.IsPrint(r) && len(kept) < maxReason {
			kept = append(kept, r)
		}
	}
	return string(kept)
}

// SwapKeys exchanges 0x08 and 0x7f in place, since a Windows console sends each for the other's key.
func SwapKeys(keys []byte) {
	for i, key := range keys {
		switch key {
		case 0x08:
			keys[i] = 0x7f
		case 0x7f:
			keys[i] = 0x08
		}
	}
}
