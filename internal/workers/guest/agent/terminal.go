//go:build linux || windows

package agent

import (
	"bufio"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// signalBase is what a shell adds to a signal's number to make an exit code of it.
const signalBase = 128

// buffered is a connection of which some may have been read ahead.
type buffered struct {
	*connection
	in *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.in.Read(p) }

func (e *exec) hasTerminal(c *call) bool {
	if <-e.launched; e.hub == nil {
		c.finish(&wire.Fault{Kind: wire.FaultNoExec})
		return false
	}
	c.finish(nil)
	return true
}

func (e *exec) serveTerminal(c *call) {
	if e.hasTerminal(c) {
		e.hub.Serve(buffered{c.conn, c.in}, true)
	}
}

func (e *exec) serveRecording(c *call) {
	if e.hasTerminal(c) {
		body := wire.BodyWriter{To: c.conn}
		_, _ = body.Write(e.hub.Recording())
		_ = body.End()
	}
}

func (t *session) show(output []byte) {
	t.exec.stdout.add(output)
	t.hub.Output(output)
}

// Restart implements hub.Program.
func (t *session) Restart() { nudge(t.restarts) }

// tellEnd gives the viewers the exec's result, as a shell would put it.
func (t *session) tellEnd() {
	if result := t.exec.result; result.Signal != 0 {
		t.hub.End(signalBase + result.Signal)
	} else {
		t.hub.End(result.ExitCode)
	}
}
