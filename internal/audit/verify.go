package audit

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Options says what Verify is to hold an export against. All of it is optional.
type Options struct {
	// Key is the one that must have signed. Without it, the export is only checked against the key that it names.
	Key *Key
	// Extends is an earlier checkpoint, whose events the export's log must still have.
	Extends *Checkpoint
	// Opened and Visit hear of the filter and then of each event, once proved. Whether all are there is known only at the end.
	Opened func(protocol.ExportFilter) error
	Visit  func(*events.Event) error
}

// Report describes an export that holds.
type Report struct {
	Signer     string                `json:"signer"`
	Confirmed  bool                  `json:"confirmed"` // that the signer is the one expected
	Origin     string                `json:"origin"`
	Position   uint64                `json:"position"` // of the checkpoint
	Extends    uint64                `json:"extends,omitzero"`
	ExportedAt time.Time             `json:"exportedAt"`
	Filter     protocol.ExportFilter `json:"filter"`

	Events        uint64             `json:"events"`
	FirstPosition uint64             `json:"firstPosition"`
	LastPosition  uint64             `json:"lastPosition"`
	FirstTime     time.Time          `json:"firstTime,omitzero"`
	LastTime      time.Time          `json:"lastTime,omitzero"`
	Lost          []events.LostRange `json:"lost"`
	// OnSignature lists what the signer says of the export's completeness, and the proofs cannot show.
	OnSignature []string `json:"onSignature"`
	Ledger      string   `json:"ledger,omitempty"`
	Receipt
}

type verifier struct {
	Options
	report   Report
	lines    *lines
	previous [sha256.Size]byte
	walk     *walk
	coverage *coverage
	// earlier grows into the tree of Options.Extends, when no proof stands for that.
	earlier *frontier

	// at is the position of the line that is being checked, or else passed is that of the last to have one.
	at, passed uint64
	entry      entry
}

// Verify checks an export as it reads, in bounded memory. A failure names the first line that is wrong.
func Verify(r io.Reader, options Options) (Report, error) {
	v := &verifier{Options: options, lines: newLines(r)}
	err := v.open()
	for closed := false; err == nil && !closed; {
		closed, err = v.run()
	}
	if err != nil {
		return Report{}, err
	}
	return v.report, nil
}

func (v *verifier) fail(format string, args ...any) error {
	place := fmt.Sprintf("position %d", v.at)
	if v.at == 0 && v.passed == 0 {
		place = "before the first position"
	} else if v.at == 0 {
		place = fmt.Sprintf("after position %d", v.passed)
	}
	return protocol.Errorf(protocol.CodeExportInvalid, "do not rely on this file; get it again as `berth audit export` wrote it",
		"line %d, %s: %s", v.lines.number, place, fmt.Sprintf(format, args...))
}

// next fails with atEnd if there is no line.
func (v *verifier) next(atEnd string) ([]byte, error) {
	line, err := v.lines.next()
	switch {
	case errors.Is(err, io.EOF):
		return nil, v.fail("%s", atEnd)
	case errors.Is(err, bufio.ErrTooLong):
		return nil, v.fail("the line is longer than %d MiB, which none in an export is", maxLine>>20)
	}
	return line, err
}

func (v *verifier) open() error {
	line, err := v.next("the file is empty")
	if err != nil {
		return err
	}
	var first statement
	err = json.Unmarshal(line, &first)
	o := first.Opening
	if o != nil && o.Format > format {
		return protocol.Errorf(protocol.CodeFormatTooNew, "upgrade berth; if this release wrote the file, it has been changed",
			"line %d, before the first position: the export has format %d, and this berth reads up to format %d", v.lines.number, o.Format, format)
	} else if _, _, signed := cutSignature(line); err != nil || o == nil || !signed {
		return v.fail("%v", whyNoExport(line))
	}
	key, err := ParseKey(o.Key)
	if err != nil {
		return v.fail("the opening line was changed: its key is malformed")
	} else if v.Key != nil && v.Key.text != key.text {
		return v.fail("the export names the key %s, and not %s", key, v.Key)
	}
	v.report.Confirmed, v.Key = v.Key != nil, key
	checkpoint, ok := parseCheckpoint(o.Checkpoint)
	if !v.signed(line) {
		return v.fail("the opening line was changed: its signature does not hold")
	} else if !ok || !checkpoint.signedBy(key) {
		return v.fail("the checkpoint is malformed, or not signed by %s", key)
	}
	r := &v.report
	r.Signer, r.Origin, r.Position, r.ExportedAt, r.Filter, r.Lost = key.text, checkpoint.origin, checkpoint.Position(), o.Time, o.Filter, o.Lost
	v.walk, v.coverage = newWalk(checkpoint.tree), newCoverage(o.Filter, o.Lost, r.Position)
	if err := v.compare(checkpoint, o); err != nil || v.Opened == nil {
		return err
	}
	return v.Opened(o.Filter)
}

// compare holds the export against the earlier checkpoint. One with all the events needs no proof for that.
func (v *verifier) compare(checkpoint *Checkpoint, o *opening) error {
	if v.Extends == nil {
		return nil
	}
	v.report.Extends = v.Extends.Position()
	err := checkpoint.couldExtend(v.Extends, v.Key)
	if err == nil {
		err = checkpoint.extends(v.Extends, o.Extends)
	}
	if errors.Is(err, errNoConsistency) && sameFilter(o.Filter, protocol.ExportFilter{}) {
		v.earlier, err = &frontier{}, nil
	}
	return err
}

func (v *verifier) signed(line []byte) bool {
	unsigned, signature, ok := cutSignature(line)
	ok = ok && v.Key.Verify(signedText(v.previous, unsigned), signature)
	v.previous = sha256.Sum256(line)
	return ok
}

// run checks a list and its lines, or else the closing.
func (v *verifier) run() (closed bool, err error) {
	v.at = 0
	line, err := v.next("the export is cut off here, before its closing statement")
	if err != nil {
		return false, err
	}
	if position := positionIn(line); position != 0 {
		return false, v.fail("position %d is on no signed list: it was added or moved, or the list before it was dropped", position)
	}
	var s statement
	if !v.signed(line) || json.Unmarshal(line, &s) != nil {
		return false, v.fail("this is not the signed line that belongs here: it was changed or added, or lines before it were dropped")
	}
	if s.Closing != nil {
		return true, v.close(s.Closing)
	} else if s.Contents == nil || len(s.Contents.Positions) != len(s.Contents.Hashes) {
		return false, v.fail("the signed line is neither a list of lines nor a closing statement")
	}
	for i, position := range s.Contents.Positions {
		v.at = position
		line, err := v.next("the export is cut off here")
		if err != nil {
			return false, err
		}
		if sha256.Sum256(line) != s.Contents.Hashes[i] {
			return false, v.misfit(line)
		}
		if err := v.check(line); err != nil {
			return false, err
		}
		v.passed = position
	}
	return false, nil
}

// positionIn returns 0 for a line that is no entry.
func positionIn(line []byte) (position uint64) {
	if rest, ok := bytes.CutPrefix(line, []byte(`{"position":`)); ok {
		_, _ = fmt.Sscanf(string(rest[:min(len(rest), 20)]), "%d", &position)
	}
	return position
}

func (v *verifier) misfit(line []byte) error {
	switch found := positionIn(line); {
	case found > v.at:
		return v.fail("it is missing, and position %d stands in its place: lines were dropped, moved or renumbered", found)
	case found != 0 && found < v.at:
		return v.fail("position %d stands in its place: a line was repeated, added or moved", found)
	case bytes.HasPrefix(line, []byte(`{"closing":`)), bytes.HasPrefix(line, []byte(`{"contents":`)):
		return v.fail("it is missing, and a signed line stands in its place: lines were dropped, added or moved")
	}
	return v.fail("the line was changed: it is not the one that was signed")
}

// check is for a line that is as the signer wrote it. What fails here is the signer's own doing.
func (v *verifier) check(line []byte) error {
	v.entry = entry{Proof: v.entry.Proof[:0]}
	e := &v.entry
	if err := json.Unmarshal(line, e); err != nil || e.Position != v.at || e.Lost == (e.Event.Event != nil) || e.Lost && e.Unsealed != nil {
		return v.fail("the line is signed, but malformed")
	}
	event, leaf := e.Event.Event, e.Event.bytesIn(line)
	if e.Lost {
		leaf = []byte(lostLeaf)
	}
	hash := tlog.RecordHash(leaf)
	if v.at > v.report.Position || v.walk.check(int64(v.at)-1, hash, e.Proof) != nil {
		return v.fail("this is not what the checkpoint has at that position, or it is out of order")
	}
	var err error
	if e.Lost {
		err = v.coverage.addLost(v.at)
	} else if event.Position != v.at {
		err = errors.New("the checkpoint has something here that is not this position's event")
	} else if err = v.coverage.add(event); err == nil {
		err = v.report.add(event, e.Unsealed)
	}
	if err != nil {
		return v.fail("%v", err)
	}
	if v.earlier != nil {
		if v.earlier.add(hash, nil); v.earlier.size == v.Extends.tree.N {
			if v.earlier.root() != v.Extends.tree.Hash {
				return rewritten(v.Extends)
			}
			v.earlier = nil
		}
	}
	if e.Lost || v.Visit == nil {
		return nil
	}
	return v.Visit(event)
}

func (r *Report) add(event *events.Event, unsealed *Unsealed) error {
	if r.Events++; r.Events == 1 {
		r.FirstPosition, r.FirstTime = event.Position, event.Time
	}
	r.LastPosition, r.LastTime = event.Position, event.Time
	return r.note(event, unsealed, r.Filter.Box != "")
}

func (v *verifier) close(c *closing) (err error) {
	r := &v.report
	if !sameFilter(c.Filter, r.Filter) || c.Count != r.Events || c.LastPosition != r.LastPosition {
		return v.fail("the closing statement has another filter than the opening, or not the count (%d) or the last position (%d) of the lines", r.Events, r.LastPosition)
	}
	if r.OnSignature, err = v.coverage.close(); err != nil {
		return v.fail("%v", err)
	}
	r.Ledger = c.Ledger
	if _, err = v.lines.next(); err == nil || errors.Is(err, bufio.ErrTooLong) {
		return v.fail("a line was added after the closing statement")
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func sameFilter(a, b protocol.ExportFilter) bool {
	return a.Box == b.Box && a.Since.Equal(b.Since) && a.Until.Equal(b.Until)
}
