package fleet

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

const keyFile = "node.key"

var errStranger = errors.New("its key is not the one that the fleet knows")

// identity is a node's key. The certificate only carries it: peers compare the key with their rosters, and so there is no
// authority to guard, no name to match and no date that a wrong clock could miss.
type identity struct {
	certificate tls.Certificate
	key         string
}

func loadIdentity(dir string, create bool) (identity, error) {
	path := filepath.Join(dir, keyFile)
	seed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && create {
		seed = make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // it never fails
		if err = errors.Join(os.MkdirAll(dir, 0o700), hostfs.SyncDir(filepath.Dir(dir))); err == nil {
			err = hostfs.WriteFile(path, seed, 0o600)
		}
	} else if errors.Is(err, fs.ErrNotExist) || err == nil && len(seed) != ed25519.SeedSize {
		return identity{}, damaged(path)
	}
	if err != nil {
		return identity{}, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return identity{}, err
	}
	leaf, err := x509.ParseCertificate(encoded)
	if err != nil {
		return identity{}, err
	}
	return identity{tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: private, Leaf: leaf}, fingerprint(leaf)}, nil
}

func damaged(path string) error {
	return protocol.Errorf(protocol.CodeHomeUnusable, "put it back from a copy, or remove this node from its fleet and join with an empty home", "%s is missing or damaged", path)
}

func fingerprint(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

func keyOf(state tls.ConnectionState) string { return fingerprint(state.PeerCertificates[0]) }

// secure returns a config for either end of a connection, whose peer must prove a key that is trusted.
func (id identity) secure(trusts func(key string) bool) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate}, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, // for the check below
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !trusts(keyOf(state)) {
				return errStranger
			}
			return nil
		},
	}
}
