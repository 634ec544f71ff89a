package filesync

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// protocolVersion is the newest that this build speaks. A box keeps its end across upgrades of berth, so released
// frames and fields keep their meaning. The device names its newest version, and the box answers with the one to use.
const protocolVersion = 1

// frameKind is a frame's first byte. Its length follows, in 32 bits, and then a message.
//
// The device asks and the box answers. Only frameStirred comes unasked.
//
//	hello                          ← hello
//	rules, folderRules…
//	scan                           ← entry…, scanned
//	describe…, described           ← signature…
//	(step, content)…, prepare, commit  ← outcome…
//	want…, wanted                  ← content…, outcome
//
// Content is data and blocks frames, and then an outcome.
type frameKind byte

const (
	frameHello       frameKind = iota + 1 // version; from the device also the root and the pairing's name
	frameStirred                          // something may have changed in the box
	frameRules                            // whether names fold, reserved paths, patterns; the next scan tells all anew
	frameFolderRules                      // folder, own lines, added lines
	frameScan                             // whether to look at everything, whether to make the root
	frameEntry                            // path, entry
	frameScanned                          // the root's identity, a failure, why it is polled, HEAD
	frameDescribe                         // step
	frameDescribed
	frameSignature // block hashes
	frameStep      // step
	framePrepare
	frameCommit
	frameWant   // step, whether its content is wanted or only its being on disk, block hashes
	frameWanted // whether all of the root is to be on disk
	frameData   // bytes, with no length of their own
	frameBlocks // first, count
	frameOutcome
)

const (
	frameHead   = 5
	frameBuffer = 128 << 10
)

type frame struct {
	kind frameKind
	decoder
}

// frameSource gives the next frame, which is valid until the one after.
type frameSource func() (*frame, error)

func (next frameSource) expect(kind frameKind) (*frame, error) {
	f, err := next()
	if err == nil && f.kind != kind {
		return nil, errMalformed
	}
	return f, err
}

// readFrame returns io.EOF only between frames.
func readFrame(in *bufio.Reader) (*frame, error) {
	head, err := in.Peek(frameHead)
	if err != nil {
		if errors.Is(err, io.EOF) && len(head) > 0 {
			err = io.ErrUnexpectedEOF
		}
		return nil, err
	}
	f, size := &frame{kind: frameKind(head[0])}, binary.LittleEndian.Uint32(head[1:])
	if size > maxFrame {
		return nil, errMalformed
	}
	whole := make([]byte, frameHead+size)
	if _, err := io.ReadFull(in, whole); err != nil {
		return nil, err
	}
	f.rest = whole[frameHead:]
	return f, nil
}

// frameWriter keeps its first failure, which flush reports too.
type frameWriter struct {
	mu  sync.Mutex
	out *bufio.Writer
}

func newFrameWriter(to io.Writer) *frameWriter {
	return &frameWriter{out: bufio.NewWriterSize(to, frameBuffer)}
}

func (w *frameWriter) put(kind frameKind, m message) { _ = w.write(kind, m) }

func (w *frameWriter) write(kind frameKind, m message) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.out.Write(binary.LittleEndian.AppendUint32(append(w.out.AvailableBuffer(), byte(kind)), uint32(len(m))))
	_, err := w.out.Write(m)
	return err
}

func (w *frameWriter) flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Flush()
}

// send writes a frame, and all before it, at once.
func (w *frameWriter) send(kind frameKind, m message) error {
	w.put(kind, m)
	return w.flush()
}
