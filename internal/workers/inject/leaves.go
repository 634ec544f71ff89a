package inject

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"sync"
	"time"
)

const maxLeaves = 1024

// Leaves keeps the certificates that one Authority has signed for hosts. Their keys are made here, and go nowhere.
// The zero value is ready.
type Leaves struct {
	mu     sync.Mutex
	byHost map[string]*tls.Certificate
}

// Of calls sign, which works as Authority.Sign does, unless it has a certificate with half of its time left.
func (l *Leaves) Of(host string, sign func(host string, publicKey []byte) ([]byte, error)) (*tls.Certificate, error) {
	l.mu.Lock()
	leaf := l.byHost[host]
	l.mu.Unlock()
	if leaf != nil && time.Until(leaf.Leaf.NotAfter) > leafLifetime/2 {
		return leaf, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return nil, err
	}
	signed, err := sign(host, public)
	if err != nil {
		return nil, err
	}
	leaf = &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}
	if leaf.Leaf, err = x509.ParseCertificate(signed); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byHost == nil || len(l.byHost) >= maxLeaves {
		l.byHost = map[string]*tls.Certificate{}
	}
	l.byHost[host] = leaf
	return leaf, nil
}
