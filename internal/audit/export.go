package audit

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events/protocol"
)

// A run of lines waits in memory for its list, until it has so many lines or bytes.
const (
	runLines = 512
	runBytes = 1 << 20
)

// Writer writes one export. It adds the lost positions by itself, whatever the filter: nobody knows what they held.
type Writer struct {
	signed   *Signed
	out      io.Writer
	walk     *walk
	lost     holes
	previous [sha256.Size]byte
	closing  closing

	listed contents
	run    []byte
	proof  []tlog.Hash
}

// Export writes the opening. The caller then adds each event up to the checkpoint that the filter chooses, and closes.
func (s *Signed) Export(ctx context.Context, out io.Writer, filter protocol.ExportFilter, extends uint64) (*Writer, error) {
	checkpoint, err := s.Checkpoint(ctx, extends)
	if err != nil {
		return nil, err
	}
	w := &Writer{signed: s, out: out, walk: newWalk(s.tree()), lost: holes{ranges: s.Lost}, closing: closing{Filter: filter}}
	return w, w.state(statement{Opening: &opening{
		Format: format, Key: checkpoint.Key, Checkpoint: checkpoint.Note, Extends: checkpoint.Extends,
		Time: s.notary.config.Now().UTC().Truncate(time.Millisecond), Filter: filter, Lost: s.Lost,
	}})
}

// Add writes an event, whose position must be higher than the last one's. unsealed may be nil.
func (w *Writer) Add(ctx context.Context, position uint64, stored []byte, unsealed *Unsealed) error {
	if err := w.addLost(ctx, position); err != nil {
		return err
	}
	start := w.beginLine(position)
	w.run = append(append(w.run, `,"event":`...), stored...)
	if unsealed != nil {
		// Spliced in like the event, since an encoder might spell the content another way.
		w.run = strconv.AppendQuote(append(w.run, `,"unsealed":{"field":`...), unsealed.Field)
		w.run = base64.StdEncoding.AppendEncode(append(w.run, `,"salt":"`...), unsealed.Salt)
		w.run = append(append(append(w.run, `","content":`...), unsealed.Content...), '}')
	}
	w.closing.Count, w.closing.LastPosition = w.closing.Count+1, position
	return w.endLine(ctx, start, position, stored)
}

func (w *Writer) addLost(ctx context.Context, before uint64) error {
	return w.lost.before(before, func(position uint64) error {
		start := w.beginLine(position)
		w.run = append(w.run, `,"lost":true`...)
		return w.endLine(ctx, start, position, []byte(lostLeaf))
	})
}

func (w *Writer) beginLine(position uint64) (start int) {
	start = len(w.run)
	w.run = strconv.AppendUint(append(w.run, `{"position":`...), position, 10)
	return start
}

func (w *Writer) endLine(ctx context.Context, start int, position uint64, leaf []byte) (err error) {
	if w.proof, err = w.signed.prove(ctx, w.walk, int64(position)-1, tlog.RecordHash(leaf), w.proof); err != nil {
		return err
	}
	w.run = append(w.run, `,"proof":[`...)
	for i := range w.proof {
		if i > 0 {
			w.run = append(w.run, ',')
		}
		w.run = append(base64.StdEncoding.AppendEncode(append(w.run, '"'), w.proof[i][:]), '"')
	}
	w.run = append(w.run, "]}"...)
	w.listed.Positions, w.listed.Hashes = append(w.listed.Positions, position), append(w.listed.Hashes, sha256.Sum256(w.run[start:]))
	if w.run = append(w.run, '\n'); len(w.listed.Positions) < runLines && len(w.run) < runBytes {
		return nil
	}
	return w.endRun()
}

func (w *Writer) endRun() error {
	if len(w.run) == 0 {
		return nil
	}
	if err := w.state(statement{Contents: &w.listed}); err != nil {
		return err
	}
	_, err := w.out.Write(w.run)
	w.run, w.listed = w.run[:0], contents{w.listed.Positions[:0], w.listed.Hashes[:0]}
	return err
}

// Close writes the closing. ledger is the Ledger's digest that a replay is to arrive at, or empty if there can be none.
func (w *Writer) Close(ctx context.Context, ledger string) error {
	if err := w.addLost(ctx, w.signed.Position+1); err != nil {
		return err
	}
	if err := w.endRun(); err != nil {
		return err
	}
	w.closing.Ledger = ledger
	return w.state(statement{Closing: &w.closing})
}

func (w *Writer) state(s statement) error {
	line, err := json.Marshal(&s)
	if err != nil {
		return err
	}
	line = line[:len(line)-len("}")]
	signature, err := w.signed.key.Sign(signedText(w.previous, line))
	if err != nil {
		return err
	}
	line = appendSignature(line, signature)
	w.previous = sha256.Sum256(line)
	_, err = w.out.Write(append(line, '\n'))
	return err
}
