package nodelink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
)

const (
	chunkSize    = 128 << 10
	maxErrorText = 4096
)

// Stream is one call. Besides replies and content it can carry messages or plain bytes.
type Stream struct {
	*mux.Stream
	ctx       context.Context
	sentinels []error
	spare     bool // it has come while the link was full
}

type reply struct {
	Answer  jsontext.Value  `json:"answer,omitzero"`
	Refusal *protocol.Error `json:"refusal,omitzero"`
	Failure string          `json:"failure,omitzero"`
	Is      string          `json:"is,omitzero"`
}

type remoteError struct {
	text     string
	sentinel error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.sentinel }

// Outlive frees the stream from the context that it was opened with. It reports false if that has ended first.
func (s *Stream) Outlive() bool {
	s.ctx = context.Background()
	return s.Stream.Outlive()
}

// Reply sends an answer, or else the error. Either end may send any number.
func (s *Stream) Reply(answer any, err error) error {
	var r reply
	if err == nil && answer != nil {
		r.Answer, err = json.Marshal(answer, jsontext.AllowInvalidUTF8(true))
	}
	if refusal, coded := errors.AsType[*protocol.Error](err); coded {
		r = reply{Refusal: refusal}
	} else if err != nil {
		r = reply{Failure: fmt.Sprintf("%.*s", maxErrorText, "on the other node: "+err.Error())}
		for _, sentinel := range s.sentinels {
			if errors.Is(err, sentinel) {
				r.Is = sentinel.Error()
			}
		}
	}
	return s.Send(r)
}

// Await reads a Reply. The answer may be nil.
func (s *Stream) Await(answer any) error {
	var r reply
	switch err := s.Receive(&r, maxMessage); {
	case err != nil:
		return s.cut(err)
	case r.Refusal != nil:
		return r.Refusal
	case r.Failure == "" && (answer == nil || r.Answer == nil):
		return nil
	case r.Failure == "":
		return json.Unmarshal(r.Answer, answer)
	}
	failure := remoteError{text: r.Failure}
	for _, sentinel := range s.sentinels {
		if sentinel.Error() == r.Is {
			failure.sentinel = sentinel
		}
	}
	return failure
}

// cut never wraps io.EOF, which a reader would take for the end of its content.
func (s *Stream) cut(err error) error {
	if s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	return fmt.Errorf("%w (%s)", ErrCut, err.Error())
}

// SendContent sends all that from has. If reading fails, the other end's Content fails the same way, and so does this.
func (s *Stream) SendContent(from io.Reader) error {
	buffer := make([]byte, 4+chunkSize)
	for {
		n, readErr := from.Read(buffer[4:])
		if binary.BigEndian.PutUint32(buffer, uint32(n)); n > 0 {
			if _, err := s.Write(buffer[:4+n]); err != nil {
				return s.cut(err)
			}
		}
		if readErr == nil {
			continue
		} else if readErr == io.EOF {
			readErr = nil
		}
		_, err := s.Write(make([]byte, 4))
		if err == nil {
			err = s.Reply(nil, readErr)
		}
		if err != nil && readErr == nil {
			return s.cut(err)
		}
		return readErr
	}
}

// Content reads what SendContent sends. It returns io.EOF only after the whole, and the stream can then be used on.
func (s *Stream) Content() io.Reader { return &content{stream: s} }

type content struct {
	stream *Stream
	left   uint32 // of this chunk
	err    error
}

func (c *content) Read(into []byte) (int, error) {
	if c.err == nil && c.left == 0 {
		c.err = c.nextChunk()
	}
	if c.err != nil {
		return 0, c.err
	}
	n, err := c.stream.Read(into[:min(uint32(len(into)), c.left)])
	if c.left -= uint32(n); err != nil {
		c.err = c.stream.cut(err)
	}
	return n, c.err
}

func (c *content) nextChunk() error {
	var header [4]byte
	if _, err := io.ReadFull(c.stream, header[:]); err != nil {
		return c.stream.cut(err)
	}
	if c.left = binary.BigEndian.Uint32(header[:]); c.left > 0 {
		return nil
	}
	if err := c.stream.Await(nil); err != nil {
		return err
	}
	return io.EOF
}
