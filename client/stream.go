package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/spool"
	"github.com/berthworks/berth/internal/wsframes"
)

const (
	inputChunk = 64 << 10
	sigpipe    = 13
	sigterm    = 15
)

// Stdio is where a command's bytes come from and go. A nil writer discards.
type Stdio struct {
	// Stdin is for a command that was started with StreamedInput. A Read that is under way may outlast StreamExec.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// StreamExec passes on the input and output of a command from StartExec, and returns its result. No byte is lost or doubled, even
// if the connection drops or the server restarts meanwhile. What went to an earlier client of the same command is
// written from the captured copy, and protocol.CodeOutputTruncated says if that is too short.
//
// If a writer or the reader fails, the command is ended, and StreamExec returns its result together with that error.
// If ctx ends, a Write that is under way may outlast StreamExec, and the server ends the command when no client has come
// back for it within 15 seconds.
func (c *Client) StreamExec(ctx context.Context, exec string, stdio Stdio) (protocol.Exec, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{client: c, exec: exec, stdin: stdio.Stdin, output: output{
		stdout: sink{to: stdio.Stdout}, stderr: sink{to: stdio.Stderr}, wake: make(chan struct{}, 1),
	}}
	s.output.failed = func(err error) { s.giveUp(ctx, sigpipe, err) }
	if stdio.Stdin != nil {
		go s.readInput(ctx)
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		s.output.run(ctx)
	}()
	err := c.persist(ctx, func() error { return s.connect(ctx) })
	s.output.end()
	select {
	case <-written:
	case <-ctx.Done():
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return protocol.Exec{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.result, s.failure
	}
	return s.result, s.output.complete(ctx, c, s.result)
}

// session is one command's stream, across however many connections it takes.
type session struct {
	client *Client
	exec   string
	stdin  io.Reader
	input  spool.Spool
	output output
	result protocol.Exec

	mu      sync.Mutex
	failure error // of the caller's reader or writers
}

// streamError marks a stream that broke off.
type streamError struct{ error }

// giveUp ends the command because its bytes cannot be passed on.
func (s *session) giveUp(ctx context.Context, signal int, failure error) {
	s.mu.Lock()
	first := s.failure == nil
	if first {
		s.failure = failure
	}
	s.mu.Unlock()
	if first {
		// Should this fail too, so will the stream, and the command's lease ends it.
		_, _ = s.client.CancelExec(WithRequestKey(ctx, ""), protocol.CancelExecRequest{Exec: s.exec, Signal: signal})
	}
}

func (s *session) readInput(ctx context.Context) {
	chunk := make([]byte, inputChunk)
	for {
		n, err := s.stdin.Read(chunk)
		if n > 0 && s.input.Add(ctx, protocol.FrameStdin, bytes.Clone(chunk[:n])) != nil {
			return
		}
		if errors.Is(err, io.EOF) {
			_ = s.input.Add(ctx, protocol.FrameStdinEnd, nil) // it fails only once the stream is over
			return
		} else if err != nil {
			// An end of input here would let the command take a part for the whole.
			s.giveUp(ctx, sigterm, fmt.Errorf("reading the command's input: %w", err))
			return
		}
	}
}

func (s *session) connect(ctx context.Context) error {
	socket, err := s.client.dialSocket(ctx, protocol.RouteExecStream+"?exec="+url.QueryEscape(s.exec))
	if err != nil {
		return err
	}
	conn := wsframes.New(socket)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A failure to send also shows in receiving, where a result may still be waiting.
	sender.Go(func() { _ = s.input.SendTo(ctx, conn.Send) })
	s.output.connected(conn.Send)
	return s.receive(conn)
}

func (s *session) receive(conn *wsframes.Conn) error {
	for {
		frame, err := conn.Receive()
		if err != nil {
			return streamError{err}
		}
		switch frame.Kind {
		case protocol.FrameAck:
			s.input.Ack(frame.Seq)
		case protocol.FrameStdout, protocol.FrameStderr:
			s.output.add(frame)
		case protocol.FrameResult:
			return json.Unmarshal(frame.Data, &s.result)
		}
	}
}
