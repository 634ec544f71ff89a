//go:build linux || windows

package agent

import (
	"bufio"
	"crypto/sha256"
	"hash"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/spool"
	"github.com/berthworks/berth/internal/terminal/hub"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// exec is one command, from its start until it is forgotten.
type exec struct {
	launched chan struct{} // closed once it is settled whether it runs; tree is set by then
	ended    chan struct{} // closed once result and the outputs are final
	tree     tree
	pid      int // 0 in a terminal, where it can be restarted
	result   wire.Result

	stdout, stderr output
	stdin          input
	frames         spool.Spool
	hub            *hub.Hub // of its terminal, if it has one
	process        *process // if it runs as one

	// killing is held while the tree is killed, so that no result is out before all are dead.
	killing      sync.Mutex
	timedOut     bool
	outOfCPUTime bool
	cancelled    bool
	graceEnds    time.Time

	mu       sync.Mutex
	stream   *connection
	released bool
}

func newExec() *exec {
	return &exec{launched: make(chan struct{}), ended: make(chan struct{})}
}

func (e *exec) endUnstarted(result wire.Result) {
	result.Started = time.Now().UnixNano()
	result.Ended = result.Started
	e.result = result
	close(e.ended)
}

// release frees what an ended exec holds. It refuses one that still runs.
func (e *exec) release() bool {
	if !isClosed(e.ended) {
		return false
	}
	e.frames.Abandon()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.released = true
	_ = e.stream.Close()
	return true
}

func (e *exec) serveWait(c *call) {
	ctx := c.untilHangUp()
	select {
	case <-e.ended:
	case <-ctx.Done():
		return
	}
	if e.frames.Drained(ctx) != nil {
		return
	}
	result := e.result
	result.Stdout, result.Stderr = e.stdout.summary(), e.stderr.summary()
	out := bufio.NewWriterSize(c.conn, 1024)
	writeReply(out, wire.Reply{Result: &result})
	body := wire.BodyWriter{To: out}
	for _, head := range [][]byte{e.stdout.head, e.stderr.head} {
		_, _ = body.Write(head)
		_ = body.End()
	}
	_ = out.Flush()
}

// output is what a command has written to one of its outputs.
type output struct {
	size   int64
	digest hash.Hash
	head   []byte
}

func (o *output) add(data []byte) {
	if o.digest == nil {
		o.digest = sha256.New()
	}
	o.size += int64(len(data))
	o.digest.Write(data)
	o.head = append(o.head, data[:min(len(data), wire.CaptureLimit-len(o.head))]...)
}

func (o *output) summary() wire.Output {
	if o.digest == nil {
		return wire.Output{SHA256: sha256.New().Sum(nil)}
	}
	return wire.Output{Size: o.size, SHA256: o.digest.Sum(nil)}
}
