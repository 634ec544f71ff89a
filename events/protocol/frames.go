package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// FrameKind says what a Frame of an exec's stream carries.
type FrameKind byte

// The kinds of frame in an exec's stream. Numbers below 32 are kept for terminals.
const (
	FrameStdin    FrameKind = 32 // to the command: input
	FrameStdinEnd FrameKind = 33 // to the command: there is no more input
	FrameStdout   FrameKind = 34 // from the command
	FrameStderr   FrameKind = 35 // from the command
	FrameAck      FrameKind = 36 // either way: the peer's frames up to Seq have been consumed
	FrameResult   FrameKind = 37 // from the server, last: the ended Exec as JSON
)

const (
	// MaxFrameData is the most data that one frame carries.
	MaxFrameData = 256 << 10
	// StreamWindow is how much a sender may have unacknowledged, counted with Frame.Weight.
	StreamWindow = 2 << 20

	frameHeaderSize = 1 + 4
	frameSeqSize    = 8
	frameOverhead   = 64
)

// ErrBadFrame marks bytes that are not a frame.
var ErrBadFrame = errors.New("malformed frame")

// Frame is one piece of an exec's stream.
//
// Each side numbers its input or output frames from 1 and keeps them until the other side acknowledges them. On a new
// connection both send again whatever is unacknowledged, and a receiver skips the numbers that it has seen, but still
// acknowledges them. So a stream survives a dropped connection or a restarted server with no byte lost or doubled.
//
// On the wire a frame is its kind, the little-endian 32-bit length of the rest, the little-endian 64-bit Seq, and Data.
type Frame struct {
	Kind FrameKind
	Seq  uint64
	Data []byte
}

// Weight is what the frame counts against StreamWindow. Empty frames weigh something too, which bounds their number.
func (f Frame) Weight() int { return len(f.Data) + frameOverhead }

// Append adds the frame's wire form to b.
func (f Frame) Append(b []byte) []byte {
	b = append(b, byte(f.Kind))
	b = binary.LittleEndian.AppendUint32(b, uint32(frameSeqSize+len(f.Data)))
	b = binary.LittleEndian.AppendUint64(b, f.Seq)
	return append(b, f.Data...)
}

// ReadFrame reads one frame. It returns io.EOF only between frames.
func ReadFrame(r io.Reader) (Frame, error) {
	var head [frameHeaderSize + frameSeqSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, err
	}
	kind, length := FrameKind(head[0]), binary.LittleEndian.Uint32(head[1:])
	if kind < FrameStdin || kind > FrameResult {
		return Frame{}, fmt.Errorf("%w: unknown kind %d", ErrBadFrame, kind)
	}
	if length < frameSeqSize || length > frameSeqSize+MaxFrameData {
		return Frame{}, fmt.Errorf("%w: length %d is outside %d to %d", ErrBadFrame, length, frameSeqSize, frameSeqSize+MaxFrameData)
	}
	frame := Frame{Kind: kind, Seq: binary.LittleEndian.Uint64(head[frameHeaderSize:]), Data: make([]byte, length-frameSeqSize)}
	if _, err := io.ReadFull(r, frame.Data); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return Frame{}, err
	}
	return frame, nil
}
