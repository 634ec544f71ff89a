package terminal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"
	"unicode/utf8"
)

const (
	// MaxRecording bounds a Recorder's bytes.
	MaxRecording = 8 << 20
	// Name is what commands are told that their terminal is, whichever ones their viewers have.
	Name = "xterm-256color"

	stampSize = 8
	// full is the type of a recording's last frame, if there was more.
	full = Error
)

// Recorder keeps a terminal's output and sizes as frames, each with the microseconds since the start in front of its
// payload. It keeps no input, which may hold passwords.
type Recorder struct {
	frames []byte
	full   bool
}

// Add records an Output or a Resize.
func (r *Recorder) Add(at time.Duration, frame Frame) {
	if r.full {
		return
	}
	if r.full = len(r.frames)+len(frame.Payload)+2*(headerSize+stampSize) > MaxRecording; r.full {
		frame = Frame{Type: full}
	}
	r.frames = binary.LittleEndian.AppendUint32(append(r.frames, byte(frame.Type)), uint32(stampSize+len(frame.Payload)))
	r.frames = append(binary.LittleEndian.AppendUint64(r.frames, uint64(at.Microseconds())), frame.Payload...)
}

// Bytes returns the recording so far, which later calls of Add leave as it is.
func (r *Recorder) Bytes() []byte { return r.frames }

// WriteAsciicast writes a Recorder's bytes as asciicast v2. They come from a box: so they are filtered like any output, and
// end where they stop making sense.
func WriteAsciicast(w io.Writer, recording []byte, size Size, started time.Time) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"version":2,"width":%d,"height":%d,"timestamp":%d,"env":{"TERM":%q}}`+"\n", size.Cols, size.Rows, started.Unix(), Name)
	var filter Filter
	var text []byte
	var at uint64
	event := func(code, data string) {
		quoted, _ := json.Marshal(data) // a string always encodes
		fmt.Fprintf(out, "[%d.%06d,%q,%s]\n", at/1e6, at%1e6, code, quoted)
	}
	for in := bytes.NewReader(recording); ; {
		frame, err := Read(in)
		if err != nil || len(frame.Payload) < stampSize {
			return out.Flush()
		}
		at = max(at, binary.LittleEndian.Uint64(frame.Payload))
		switch payload := frame.Payload[stampSize:]; frame.Type {
		case Output:
			text = filter.Append(text, payload)
			if whole := wholeCharacters(text); whole > 0 {
				event("o", string(text[:whole]))
				text = append(text[:0], text[whole:]...)
			}
		case Resize:
			if size, err := ParseSize(payload); err == nil {
				event("r", fmt.Sprintf("%dx%d", size.Cols, size.Rows))
			}
		case full:
			event("m", "the recording is full")
		}
	}
}

// wholeCharacters returns the length of text without a last character that has only begun.
func wholeCharacters(text []byte) int {
	for start := len(text) - 1; start >= max(len(text)-utf8.UTFMax, 0); start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}
	return len(text)
}
