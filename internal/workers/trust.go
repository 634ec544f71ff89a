package workers

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/berthworks/berth/internal/rules/box"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/workers/inject"
	"github.com/berthworks/berth/workers/provider"
)

const (
	rootPath   = "/run/berth/ca.pem"
	bundlePath = "/run/berth/ca-bundle.pem"

	maxBundle   = 4 << 20
	maxTrusting = 4096
)

// trusting remembers what has been written into which box, so that it is done once and not for each command.
type trusting struct {
	mu      sync.Mutex
	written map[string]string // by box: its boot and its hosts
}

func trustVariables() []string {
	variables := []string{"NODE_EXTRA_CA_CERTS=" + rootPath, "DENO_CERT=" + rootPath}
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO"} {
		variables = append(variables, name+"="+bundlePath)
	}
	return variables
}

// authorityOn gives a device one of its own, since any member can have a device ask for any host's certificate.
func (b *Boxes) authorityOn(node string) (*inject.Authority, error) {
	if noderules.IsDevice(node) {
		return b.secrets.authority.Apart(node)
	}
	return &b.secrets.authority, nil
}

// trust gives a box a root for those hosts: by itself, and added to the box's own roots.
func (b *Boxes) trust(ctx context.Context, guest provider.Box, row box.Box, hosts []string) error {
	t, wanted := &b.secrets.trusting, row.Boot+" "+strings.Join(hosts, " ")
	t.mu.Lock()
	done := t.written[row.ID] == wanted
	t.mu.Unlock()
	if done {
		return nil
	}
	authority, err := b.authorityOn(row.Spec.Node)
	if err != nil {
		return err
	}
	root, err := authority.RootFor(hosts)
	if err != nil {
		return err
	}
	for path, content := range map[string][]byte{rootPath: root, bundlePath: append(ownRoots(ctx, guest), root...)} {
		if err := guest.WriteFile(ctx, path, 0o644, bytes.NewReader(content)); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.written == nil || len(t.written) >= maxTrusting {
		t.written = map[string]string{}
	}
	t.written[row.ID] = wanted
	return nil
}

func ownRoots(ctx context.Context, guest provider.Box) []byte {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if file, err := guest.ReadFile(ctx, path); err == nil {
			roots, _ := io.ReadAll(io.LimitReader(file, maxBundle)) // what there is of them
			_ = file.Close()
			return append(roots, '\n')
		}
	}
	return nil
}
