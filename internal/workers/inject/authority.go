package inject

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/mirror"
)

const (
	rootLifetime = 10 * 365 * 24 * time.Hour
	leafLifetime = 7 * 24 * time.Hour
	// clockSlack is how far a box's clock may be behind.
	clockSlack = 24 * time.Hour
)

// Authority signs the certificates by which berth stands in for hosts. Its key is made when it is first needed.
type Authority struct {
	KeyPath string
	Mirror  *mirror.Leader

	mu  sync.Mutex
	key *ecdsa.PrivateKey
}

func (a *Authority) loadKey() (err error) {
	if a.key == nil {
		if err = a.Mirror.Settle(home.AuthorityKey, a.readOrMakeKey); err != nil {
			a.key = nil
		}
	}
	return err
}

// readOrMakeKey replaces a key that is damaged: boxes get the new root with their next command.
func (a *Authority) readOrMakeKey() error {
	stored, err := os.ReadFile(a.KeyPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if block, _ := pem.Decode(stored); block != nil {
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			a.key = key
			return nil
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	encoded, err := x509.MarshalECPrivateKey(key)
	if err == nil {
		err = hostfs.WriteFile(a.KeyPath, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600)
	}
	if err == nil {
		a.key = key
	}
	return err
}

// Apart returns the authority of a machine that is not trusted with others' boxes. What it signs, no other's root vouches for.
func (a *Authority) Apart(name string) (*Authority, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.loadKey(); err != nil {
		return nil, err
	}
	secret, err := a.key.Bytes()
	if err == nil {
		secret, err = hkdf.Key(sha256.New, secret, nil, name, len(secret))
	}
	if err != nil {
		return nil, err
	}
	secret[0] &= 0x7f // so that it is below the curve's order
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
	return &Authority{key: key}, err
}

// root has the same name and key whatever its hosts are, so one certificate for a host serves every box.
func (a *Authority) root(hosts []string) (*x509.Certificate, error) {
	if err := a.loadKey(); err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "berth secrets"}, NotBefore: now.Add(-clockSlack), NotAfter: now.Add(rootLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true, PermittedDNSDomains: hosts,
		ExcludedIPRanges: []*net.IPNet{{IP: make(net.IP, 4), Mask: make(net.IPMask, 4)}, {IP: make(net.IP, 16), Mask: make(net.IPMask, 16)}},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &a.key.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(signed)
}

// RootFor returns, in PEM, a root that vouches only for those hosts and the names below them. There must be at least one.
func (a *Authority) RootFor(hosts []string) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	root, err := a.root(hosts)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Raw}), nil
}

// Sign returns a certificate for a host and a public key, which is in PKIX form.
func (a *Authority) Sign(host string, publicKey []byte) ([]byte, error) {
	public, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	root, err := a.root([]string{host})
	if err != nil {
		return nil, err
	}
	now := time.Now()
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"berth"}}, DNSNames: []string{host}, NotBefore: now.Add(-clockSlack), NotAfter: now.Add(leafLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}, root, public, a.key)
}
