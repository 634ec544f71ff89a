package audit

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events/protocol"
)

// maxPositionBits keeps the arithmetic on a tree's size far from overflow.
const maxPositionBits = 48

func originOf(installation string) string { return "berth/" + installation }

// Checkpoint is a signed note that names a log, a position and the root of the tree up to there.
type Checkpoint struct {
	origin string
	tree   tlog.Tree
	note   string
}

// Position returns the last position that the checkpoint covers.
func (c *Checkpoint) Position() uint64 { return uint64(c.tree.N) }

func (s *signer) checkpoint(origin string, tree tlog.Tree) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", origin, tree.N, tree.Hash)}, s)
	return string(signed), err
}

// parseCheckpoint does not check the signature.
func parseCheckpoint(signed string) (*Checkpoint, bool) {
	lines := strings.SplitN(signed, "\n", 5)
	if len(lines) < 5 || !strings.HasPrefix(lines[0], originOf("")) || lines[3] != "" {
		return nil, false
	}
	size, sizeErr := strconv.ParseUint(lines[1], 10, maxPositionBits)
	root, rootErr := tlog.ParseHash(lines[2])
	return &Checkpoint{lines[0], tlog.Tree{N: int64(size), Hash: root}, signed}, sizeErr == nil && rootErr == nil && size > 0
}

func (c *Checkpoint) signedBy(key *Key) bool {
	_, err := note.Open([]byte(c.note), note.VerifierList(key))
	return err == nil
}

// ReadCheckpoint finds one in what an auditor has kept: an export, or what `berth audit checkpoint` printed.
func ReadCheckpoint(r io.Reader) (*Checkpoint, error) {
	start, err := io.ReadAll(io.LimitReader(asText(r), maxLine))
	if err != nil {
		return nil, err
	}
	text := trimmed(string(start))
	if !strings.HasPrefix(text, "{") {
		text = respaced(text)
	} else {
		var kept struct {
			Opening    opening `json:"berthAudit"`
			Checkpoint string  `json:"checkpoint"`
		}
		_ = json.UnmarshalDecode(newDecoder(text), &kept) // what is not there is missed below
		text = kept.Opening.Checkpoint + kept.Checkpoint
	}
	checkpoint, ok := parseCheckpoint(text)
	if !ok {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give an earlier export, or what `berth audit checkpoint` printed", "it holds no checkpoint")
	}
	return checkpoint, nil
}

// respaced gives a note that has been saved or pasted the line endings that it was signed with.
func respaced(text string) string {
	var clean strings.Builder
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			clean.WriteString(line + "\n")
		}
	}
	return strings.Replace(clean.String(), "\n— ", "\n\n— ", 1)
}

// CheckExtends checks that a server's checkpoint has all the events of an earlier one, unchanged.
func CheckExtends(answer protocol.Checkpoint, earlier *Checkpoint) error {
	key, err := ParseKey(answer.Key)
	later, ok := parseCheckpoint(answer.Note)
	if err != nil || !ok || !later.signedBy(key) {
		return protocol.Errorf(protocol.CodeExportInvalid, "check BERTH_URL, and ask again", "the server's answer is not a signed checkpoint")
	}
	if err := later.couldExtend(earlier, key); err != nil {
		return err
	}
	return later.extends(earlier, answer.Extends)
}

func (c *Checkpoint) couldExtend(earlier *Checkpoint, key *Key) error {
	switch {
	case earlier.origin != c.origin:
		return protocol.Errorf(protocol.CodeHistoryDiffers, "give a checkpoint of the same installation",
			"the earlier checkpoint is of %.80q, and this one of %.80q", earlier.origin, c.origin)
	case !earlier.signedBy(key):
		return protocol.Errorf(protocol.CodeHistoryDiffers, "find out whether the file that you kept was changed, or the server's key",
			"the earlier checkpoint is not signed by this one's key, %s", key)
	case earlier.tree.N > c.tree.N:
		return shorter(c.Position(), earlier.Position())
	}
	return nil
}

var errNoConsistency = errors.New("there is no proof for that checkpoint")

func (c *Checkpoint) extends(earlier *Checkpoint, given *protocol.Consistency) error {
	var proof tlog.TreeProof
	if earlier.tree.N < c.tree.N {
		if given == nil || given.Position != earlier.Position() {
			return fmt.Errorf("%w: %w", errNoConsistency, protocol.Errorf(protocol.CodeExportPartial, "export again with the same --extends, or with no filter",
				"nothing here ties position %d to the earlier checkpoint, at position %d", c.tree.N, earlier.tree.N))
		}
		for _, text := range given.Proof {
			hash, _ := tlog.ParseHash(text) // one that is malformed proves nothing
			proof = append(proof, hash)
		}
	}
	if tlog.CheckTree(proof, c.tree.N, c.tree.Hash, earlier.tree.N, earlier.tree.Hash) != nil {
		return rewritten(earlier)
	}
	return nil
}

const remedyDiffers = "keep both, since the server signed both; a repair or a restore also does this, and `berth events --type log` lists those"

func rewritten(earlier *Checkpoint) error {
	return protocol.Errorf(protocol.CodeHistoryDiffers, remedyDiffers, "the events up to position %d are not those of the earlier checkpoint", earlier.tree.N)
}

func shorter(position, earlier uint64) error {
	return protocol.Errorf(protocol.CodeHistoryDiffers, "give the older of the two to --extends; if you did, the log has lost events, as it does in a restore",
		"the log ends at position %d, and the earlier checkpoint at position %d", position, earlier)
}
