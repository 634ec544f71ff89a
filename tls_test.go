package berth_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// writeCertificate makes one for 127.0.0.1 that is its own signer.
func writeCertificate(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	want.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	want.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	want.NoError(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	want.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	want.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func startWithTLS(t *testing.T) (n *node, certFile, keyFile string) {
	certFile, keyFile = writeCertificate(t)
	secure, err := berth.LoadTLS(certFile, keyFile, nil)
	want.NoError(t, err)
	return startNode(t, berth.Config{TLS: secure}), certFile, keyFile
}

func (n *node) statusFrom(url, caFile string) error {
	remote, err := client.New(client.Options{URL: url, Token: n.token(), CAFile: caFile})
	want.NoError(n.t, err)
	defer remote.Close()
	_, err = remote.Status(n.ctx)
	return err
}

func TestBothDoorsServeOnlyTLS(t *testing.T) {
	n, certFile, _ := startWithTLS(t)
	url := n.server.URL()
	want.Contains(t, want.Code(t, n.statusFrom(url, ""), protocol.CodeServerUnreachable).Remedy, "BERTH_CA")
	want.Contains(t, want.Code(t, n.statusFrom(strings.Replace(url, "127.0.0.1", "localhost", 1), certFile), protocol.CodeServerUnreachable).Remedy, "a name")
	want.Contains(t, want.Code(t, n.statusFrom(strings.Replace(url, "https", "http", 1), ""), protocol.CodeServerUnreachable).Remedy, "https")

	want.Contains(t, n.server.NATSURL(), "tls://")
	admin := n.dialNATS(n.token(), nats.RootCAs(certFile))
	want.Equal(t, admin.TLSRequired(), true)
	admin.streamThrough(admin.publish("secure", "").Position)

	t.Setenv("BERTH_CA", certFile)
	remote, err := client.New(client.Options{URL: url, Token: n.token()})
	want.NoError(t, err)
	defer remote.Close()
	exec, err := remote.StartExec(n.ctx, protocol.ExecRequest{Box: n.boot(protocol.BootRequest{}).ID, Args: []string{"cat"}, StreamedInput: true})
	want.NoError(t, err)
	var output bytes.Buffer
	_, err = remote.StreamExec(n.ctx, exec.ID, client.Stdio{Stdin: strings.NewReader("there and back"), Stdout: &output})
	want.NoError(t, err)
	want.Equal(t, output.String(), "there and back")
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	n, certFile, keyFile := startWithTLS(t)
	oldCert := certFile + ".old"
	newCert, newKey := writeCertificate(t)
	want.NoError(t, os.Rename(certFile, oldCert))
	want.NoError(t, os.Rename(newCert, certFile))
	want.NoError(t, n.statusFrom(n.server.URL(), oldCert)) // while the key does not fit

	want.NoError(t, os.Rename(newKey, keyFile))
	want.NoError(t, n.statusFrom(n.server.URL(), certFile))
	n.dialNATS(n.token(), nats.RootCAs(certFile))
}

func TestUnusableCertificateFilesAreNamed(t *testing.T) {
	certFile, keyFile := writeCertificate(t)
	_, otherKey := writeCertificate(t)
	for _, files := range [][2]string{{certFile, otherKey}, {keyFile, certFile}, {certFile + ".missing", keyFile}} {
		_, err := berth.LoadTLS(files[0], files[1], nil)
		want.Contains(t, want.Code(t, err, protocol.CodeListenFailed).Message, "cert.pem")
	}
	_, err := client.New(client.Options{URL: "https://127.0.0.1:1", CAFile: keyFile})
	want.Contains(t, want.Code(t, err, protocol.CodeInvalidRequest).Message, "key.pem")
}

func TestAClientSendsATokenInTheClearOnlyOnLoopback(t *testing.T) {
	for url, refused := range map[string]bool{
		"http://192.0.2.1": true, "http://example.test:80": true, "HTTP://localhost.example.test": true, "http://127.0.0.1@example.test": true,
		"http://localhost:1": false, "http://127.0.0.2:1": false, "http://[::1]:1": false, "https://example.test": false,
	} {
		// A new client has not connected yet.
		if _, err := client.New(client.Options{URL: url, Token: "berth_x"}); (err != nil) != refused {
			t.Errorf("%s: %v", url, err)
		}
	}
}
