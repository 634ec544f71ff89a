package audit

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

const (
	privatePrefix = "PRIVATE+KEY+"
	maxKeyLength  = 256
)

// signer is a server's key.
type signer struct {
	note.Signer
	public string
	seed   []byte
}

// loadSigner makes a key if there is none. It never replaces one, since auditors know the server by it.
func loadSigner(path, name string) (*signer, error) {
	stored, err := os.ReadFile(path)
	private := trimmed(string(stored))
	if errors.Is(err, fs.ErrNotExist) {
		if private, _, err = note.GenerateKey(rand.Reader, name); err == nil {
			err = hostfs.WriteFile(path, []byte(private+"\n"), 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	s := &signer{}
	if s.Signer, err = note.NewSigner(private); err != nil {
		return nil, protocol.Errorf(protocol.CodeHomeUnusable, "put it back from a backup; or delete it, and give auditors the new key that berth then makes",
			"the audit key in %s is damaged", path)
	}
	// NewSigner has checked the form: the prefix, a name, a hash, and then an algorithm's byte and the seed.
	key, _ := base64.StdEncoding.DecodeString(strings.SplitN(strings.TrimPrefix(private, privatePrefix), "+", 3)[2])
	s.seed = key[1:]
	s.public, err = note.NewEd25519VerifierKey(s.Name(), ed25519.NewKeyFromSeed(s.seed).Public().(ed25519.PublicKey))
	return s, err
}

// Key is a server's public key.
type Key struct {
	note.Verifier
	text string
}

func (k *Key) String() string { return k.text }

// ParseKey reads what `berth audit key` prints.
func ParseKey(text string) (*Key, error) {
	const remedy = "give what `berth audit key` prints on the server"
	if text = trimmed(text); strings.HasPrefix(text, privatePrefix) {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, remedy, "that is a server's private key, which must stay in its home")
	}
	verifier, err := note.NewVerifier(text)
	if err != nil || len(text) > maxKeyLength {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, remedy, "that is not an audit key")
	}
	return &Key{verifier, text}, nil
}

func trimmed(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

// ReadKey reads a file that holds what `berth audit key` prints, with or without --json.
func ReadKey(r io.Reader) (*Key, error) {
	text, err := io.ReadAll(io.LimitReader(asText(r), 16*maxKeyLength))
	if err != nil {
		return nil, err
	}
	var printed protocol.AuditKey
	if json.Unmarshal(text, &printed) == nil {
		return ParseKey(printed.Key)
	}
	return ParseKey(string(text))
}
