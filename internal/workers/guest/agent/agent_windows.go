package agent

import (
	"bufio"
	"os"

	"github.com/berthworks/berth/internal/terminal/hub"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// connection is one from the host. Like a file, a nil one can be closed.
type connection struct{ hub.Conn }

func (c *connection) Close() error {
	if c == nil {
		return os.ErrInvalid
	}
	return c.Conn.Close()
}

// Agent serves one box.
type Agent struct {
	boot, workspace string
	execs           execTable
}

// New returns the agent of a box whose workspace is at that path.
func New(boot, workspace string) *Agent { return &Agent{boot: boot, workspace: workspace} }

// Serve answers the call on a connection, and closes that.
func (a *Agent) Serve(conn hub.Conn) {
	defer conn.Close()
	a.answer(&call{conn: &connection{conn}, in: bufio.NewReader(conn)})
}

func (a *Agent) answerOwn(c *call) {
	switch c.Call {
	case wire.CallHello:
		c.reply(wire.Reply{Hello: &wire.Hello{Version: wire.Version, Boot: a.boot}})
	case wire.CallStat, wire.CallReadFile, wire.CallReadTree, wire.CallWriteFile, wire.CallWriteTree:
		a.serveFiles(c)
	default:
		c.finish(&wire.Fault{Kind: wire.FaultTooNew})
	}
}
