package filesync

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// commitGrace is how long a sync that is told to stop waits to hear what the box made of a batch.
const commitGrace = 2 * time.Second

// peer is the box's end as the device sees it. Nothing that it says is trusted.
type peer struct {
	conn       io.ReadWriteCloser
	out        *frameWriter
	frames     chan *frame // closed once err is set
	err        error
	stirred    chan struct{}
	committing atomic.Bool

	tree      *tree
	identity  string
	polling   string
	head      string
	rulesTold int
	stale     bool // the box has to be asked for its changes
}

// connect starts reading. The function that it returns closes the connection and waits for the reader.
func connect(ctx context.Context, conn io.ReadWriteCloser) (*peer, func()) {
	p := &peer{conn: conn, out: newFrameWriter(conn), frames: make(chan *frame, 16), stirred: make(chan struct{}, 1), rulesTold: -1, stale: true}
	go p.read()
	cut := func() { _ = conn.Close() }
	stop := context.AfterFunc(ctx, func() {
		if p.committing.Load() {
			time.AfterFunc(commitGrace, cut)
		} else {
			cut()
		}
	})
	return p, func() {
		stop()
		cut()
		for range p.frames { //nolint:revive // the reader may be waiting for room
		}
	}
}

func (p *peer) read() {
	defer close(p.frames)
	in := bufio.NewReaderSize(p.conn, frameBuffer)
	for {
		f, err := readFrame(in)
		switch {
		case err != nil:
			p.err = fmt.Errorf("the connection to the box ended: %w", err)
			_ = p.conn.Close() // a write may be waiting
			return
		case f.kind != frameStirred:
			p.frames <- f
		case len(p.stirred) == 0:
			p.stirred <- struct{}{}
		}
	}
}

func (p *peer) next() (*frame, error) {
	if f, open := <-p.frames; open {
		return f, nil
	}
	return nil, p.err
}

func (p *peer) expect(kind frameKind) (*frame, error) { return frameSource(p.next).expect(kind) }

// outcome returns what the box made of something, and the connection's failure.
func (p *peer) outcome() (outcome, broken error) {
	f, err := p.expect(frameOutcome)
	if err != nil {
		return nil, err
	}
	outcome = f.outcome()
	return outcome, f.err
}

func (p *peer) greet(root, pairing string) error {
	if err := p.out.send(frameHello, message(nil).number(protocolVersion).text(root).text(pairing)); err != nil {
		return err
	}
	hello, err := p.expect(frameHello)
	if err != nil {
		return err
	}
	if version := hello.number(); version != protocolVersion {
		return fmt.Errorf("the box speaks version %d of the sync protocol, and this berth speaks %d", version, protocolVersion)
	}
	return nil
}

// scan brings the tree up to date, under the rules as they are now.
func (p *peer) scan(book *rulebook, system string, all, create bool) error {
	if p.rulesTold != book.version {
		p.out.put(frameRules, message(nil).flag(book.folds).texts(book.reserved).texts(book.extra))
		for folder, page := range book.pages {
			p.out.put(frameFolderRules, message(nil).text(folder).texts(page.own).lists(page.added))
		}
		p.rulesTold, p.tree, p.stale = book.version, newTree(), true
	}
	select {
	case <-p.stirred:
	default:
		if !p.stale && !all && !create {
			return nil
		}
	}
	if err := p.out.send(frameScan, message(nil).flag(all).flag(create)); err != nil {
		return err
	}
	for range 2*maxEntries + 1 {
		f, err := p.next()
		if err != nil {
			return err
		}
		if f.kind == frameScanned {
			return p.scanned(f)
		}
		path, e := f.path(), f.entry()
		if !f.require(f.kind == frameEntry) {
			return f.err
		}
		// A scan may tell what is new before what is gone, so the limit itself is checked at its end.
		if p.tree.set(path, admit(book.rules, system, path, e)); p.tree.entries > 2*maxEntries || p.tree.text > 2*maxTextBytes {
			break
		}
	}
	return errMalformed
}

func (p *peer) scanned(f *frame) error {
	identity, failure, polling, head := f.text(), f.text(), f.text(), f.text()
	if !f.require(!p.tree.tooLarge() && (head == "" || isCommit(head))) {
		return f.err
	}
	p.identity, p.polling, p.head = printable(clip(identity)), printable(clip(polling)), head
	if p.stale = failure != ""; p.stale {
		return setback{inBox, errors.New(clip(failure))}
	}
	return nil
}

// admit returns what the device makes of an entry of the box's. What lies below one that it changes is dropped too.
func admit(r *rules, system, path string, e *entry) *entry {
	if e == nil || r.ignores(path, isFolder(e)) {
		return nil
	}
	_, name := split(path)
	if cause := whyUnfit(name, system); cause != "" {
		return problemEntry(cause)
	}
	if isLink(e) {
		if err := checkTarget(path, e.Target); err != nil {
			return problemEntry(err.Error())
		}
	}
	return e
}
