package berth

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"os"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

// LoadTLS returns a value for Config.TLS from the PEM files of a certificate chain and its key. New connections get
// whatever the files hold then, so a renewal needs no restart. While the files are unusable, as in the middle of one, the
// last good pair is served and the logger, which may be nil, hears of it.
func LoadTLS(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	files := &certificateFiles{certFile: certFile, keyFile: keyFile, logger: logger}
	if err := files.load(); err != nil {
		return nil, protocol.Errorf(protocol.CodeListenFailed, "give a certificate chain and its private key, each as a PEM file with no passphrase",
			"the certificate %q and the key %q cannot be used: %v", certFile, keyFile, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: files.current}, nil
}

type certificateFiles struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu              sync.Mutex
	certificate     *tls.Certificate
	certPEM, keyPEM []byte // from which it was made
	failing         bool
}

// load compares contents, which costs little beside a handshake. Times and sizes can stay the same across a renewal.
func (f *certificateFiles) load() error {
	certPEM, err := os.ReadFile(f.certFile)
	if err != nil {
		return err
	}
	keyPEM, err := os.ReadFile(f.keyFile)
	if err != nil || f.certificate != nil && bytes.Equal(certPEM, f.certPEM) && bytes.Equal(keyPEM, f.keyPEM) {
		return err
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err == nil {
		f.certificate, f.certPEM, f.keyPEM = &certificate, certPEM, keyPEM
	}
	return err
}

func (f *certificateFiles) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.load()
	if err != nil && !f.failing && f.logger != nil {
		f.logger.Warn("the certificate's files cannot be used, so the one read before is served", "certificate", f.certFile, "error", err)
	}
	f.failing = err != nil
	return f.certificate, nil
}
