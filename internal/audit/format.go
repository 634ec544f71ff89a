// Package audit proves a log's events to someone who does not trust the server: it keeps a Merkle tree over their stored
// bytes, signs checkpoints of it, and writes and checks exports.
//
//	report, err := audit.Verify(file, audit.Options{Key: key})
//
// An export is JSON Lines: an opening, then runs of events that each follow a list of their lines' hashes, then a closing.
// The proofs tie each event to the checkpoint in the opening, which binds the server. The signed lists tie each line to its
// place, which binds whoever passes the file on. So the first line that is not as it was written is the one that fails.
// docs/audit.md has the format, which later releases go on reading.
package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const (
	format = 1
	// maxLine has room for an event and the longest command line, with every byte of it escaped.
	maxLine = 8 << 20
	// lostLeaf stands in the tree for an event that a repair gave up. No event can be taken for it, as it is not JSON.
	lostLeaf = "berth: lost event"
	saltSize = sha256.Size

	// signingContext starts all that is signed in an export, and no checkpoint.
	signingContext = "berth audit export\n"
	signatureField = `,"signature":"`
	signatureEnd   = `"}`
)

type opening struct {
	Format     int                   `json:"format"`
	Key        string                `json:"key"`
	Checkpoint string                `json:"checkpoint"`
	Extends    *protocol.Consistency `json:"extends,omitempty"`
	Time       time.Time             `json:"time"`
	Filter     protocol.ExportFilter `json:"filter"`
	Lost       []events.LostRange    `json:"lost"`
}

// contents lists the lines that follow it.
type contents struct {
	Positions []uint64    `json:"positions"`
	Hashes    []tlog.Hash `json:"sha256"`
}

type closing struct {
	Filter       protocol.ExportFilter `json:"filter"`
	Count        uint64                `json:"count"`
	LastPosition uint64                `json:"lastPosition"`
	Ledger       string                `json:"ledger,omitempty"`
}

// statement is a signed line without its signature. It has one of the three.
type statement struct {
	Opening  *opening  `json:"berthAudit,omitempty"`
	Contents *contents `json:"contents,omitempty"`
	Closing  *closing  `json:"closing,omitempty"`
}

// entry is the line of one position.
type entry struct {
	Position uint64      `json:"position"`
	Event    storedEvent `json:"event"`
	Lost     bool        `json:"lost"`
	Unsealed *Unsealed   `json:"unsealed"`
	Proof    []tlog.Hash `json:"proof"`
}

// storedEvent decodes an event and finds its bytes in the line, in one pass.
type storedEvent struct {
	*events.Event
	from, to int64
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *storedEvent) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	s.from = d.InputOffset()
	err := json.UnmarshalDecode(d, &s.Event)
	s.to = d.InputOffset()
	return err
}

func (s storedEvent) bytesIn(line []byte) []byte { return bytes.TrimLeft(line[s.from:s.to], ": \t\r") }

// Unsealed is the clear content of a sealed field of an event's data, with the salt that ties it to the field's commitment.
type Unsealed struct {
	Field   string         `json:"field"`
	Salt    []byte         `json:"salt"`
	Content jsontext.Value `json:"content"`
}

// signedText returns what the signature of a statement covers. It names the one before, so that none can be moved, left
// out, or taken from another export.
func signedText(previous [sha256.Size]byte, unsigned []byte) []byte {
	return slices.Concat([]byte(signingContext), previous[:], unsigned)
}

// cutSignature splits a line at its last field. A signature has only one spelling.
func cutSignature(line []byte) (unsigned, signature []byte, ok bool) {
	encodedSize := base64.StdEncoding.EncodedLen(ed25519.SignatureSize)
	cut := len(line) - len(signatureField) - encodedSize - len(signatureEnd)
	if cut < 0 {
		return nil, nil, false
	}
	signature, err := base64.StdEncoding.DecodeString(string(line[cut+len(signatureField):][:encodedSize]))
	return line[:cut], signature, err == nil && string(appendSignature(nil, signature)) == string(line[cut:])
}

func appendSignature(unsigned, signature []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(unsigned, signatureField...), signature), signatureEnd...)
}

// holes walks through the positions that repairs gave up.
type holes struct {
	ranges []events.LostRange
	passed uint64
}

// next returns the first lost position that has not been passed, or 0 if there is none.
func (h *holes) next() uint64 {
	for ; len(h.ranges) > 0; h.ranges = h.ranges[1:] {
		if position := max(h.ranges[0].FirstPosition, h.passed+1); position <= h.ranges[0].LastPosition {
			return position
		}
	}
	return 0
}

// before passes the lost positions that come before another to visit.
func (h *holes) before(position uint64, visit func(lost uint64) error) error {
	for lost := h.next(); lost != 0 && lost < position; lost = h.next() {
		h.passed = lost
		if err := visit(lost); err != nil {
			return err
		}
	}
	return nil
}
