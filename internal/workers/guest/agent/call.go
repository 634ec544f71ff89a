//go:build linux || windows

package agent

import (
	"bufio"
	"context"
	"io"
	"io/fs"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const downloadChunk = 128 << 10

// call is one connection from the host.
type call struct {
	wire.Request
	conn *connection
	in   *bufio.Reader
}

// answer reads the request, and serves it.
func (a *Agent) answer(c *call) {
	if err := wire.Read(c.in, &c.Request, wire.MaxRequest); err != nil {
		c.finish(badRequest("it cannot be read"))
		return
	}
	if c.Version > wire.Version {
		c.finish(&wire.Fault{Kind: wire.FaultTooNew})
		return
	}
	switch c.Call {
	case wire.CallStart, wire.CallStartTerminal:
		fault := a.start(c.Exec, c.Command)
		if c.finish(fault); fault == nil && c.ThenWait {
			a.withExec(c, (*exec).serveWait)
		}
	case wire.CallCancel:
		c.finish(a.cancel(c.Exec, c.Cancel))
	case wire.CallForget:
		c.finish(a.execs.forget(c.Exec))
	case wire.CallWait:
		a.withExec(c, (*exec).serveWait)
	case wire.CallStream:
		a.withExec(c, (*exec).serveStream)
	case wire.CallTerminal:
		a.withExec(c, (*exec).serveTerminal)
	case wire.CallRecording:
		a.withExec(c, (*exec).serveRecording)
	default:
		a.answerOwn(c)
	}
}

func (a *Agent) withExec(c *call, serve func(*exec, *call)) {
	if e := a.execs.find(c.Exec); e != nil {
		serve(e, c)
	} else {
		c.finish(&wire.Fault{Kind: wire.FaultNoExec})
	}
}

// reply ignores a host that has gone: it will ask again.
func (c *call) reply(reply wire.Reply) { writeReply(c.conn, reply) }

func (c *call) finish(fault *wire.Fault) { c.reply(wire.Reply{Fault: fault}) }

// untilHangUp returns a context that ends when the host hangs up, for calls in which it has no more to say.
func (c *call) untilHangUp() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = c.in.ReadByte()
		cancel()
	}()
	return ctx
}

func writeReply(w io.Writer, reply wire.Reply) {
	if encoded, err := wire.Encode(reply, wire.MaxReply); err == nil {
		_, _ = w.Write(encoded)
	}
}

func badRequest(reason string) *wire.Fault {
	return &wire.Fault{Kind: wire.FaultBadRequest, Reason: reason}
}

func (c *call) sendBody(write func(body io.Writer) error) {
	c.finish(nil)
	body := wire.BodyWriter{To: c.conn}
	err := write(body)
	_ = body.End()
	c.finish(fileFault(err))
}

func unpack(archive io.Reader, folder string) error {
	err := tartree.Unpack(archive, folder)
	if err == nil {
		// Archives are often padded past their end mark.
		_, err = io.Copy(io.Discard, archive)
	}
	return err
}

func notRunnable(reason string) *wire.Fault {
	return &wire.Fault{Kind: wire.FaultRefused, Reason: reason}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// describeFile is the answer to wire.CallStat.
func describeFile(info fs.FileInfo) *wire.File {
	file := wire.File{Kind: protocol.FileOther, Size: info.Size(), Mode: uint32(info.Mode().Perm()), ModTime: info.ModTime().UnixNano()}
	if info.IsDir() {
		file.Kind = protocol.FileFolder
	} else if info.Mode().IsRegular() {
		file.Kind = protocol.FileRegular
	}
	return &file
}
