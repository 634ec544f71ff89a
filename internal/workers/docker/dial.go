package docker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// defaultHost is where Docker listens if DOCKER_HOST does not say.
func defaultHost() string {
	home, _ := os.UserHomeDir()
	switch runtime.GOOS {
	case "windows":
		return "npipe:////./pipe/docker_engine"
	case "darwin":
		if _, err := os.Stat(home + "/.docker/run"); err == nil {
			return "unix://" + home + "/.docker/run/docker.sock"
		}
	}
	return "unix:///var/run/docker.sock"
}

func dial(ctx context.Context, host string) (net.Conn, error) {
	scheme, address, _ := strings.Cut(cmp.Or(host, defaultHost()), "://")
	switch {
	case scheme == "npipe":
		return dialPipe(ctx, address)
	case scheme == "tcp" && os.Getenv("DOCKER_TLS_VERIFY") != "":
		config, err := certificates()
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{Config: config}).DialContext(ctx, scheme, address)
	case scheme == "tcp" || scheme == "unix":
		return new(net.Dialer).DialContext(ctx, scheme, address)
	}
	return nil, errors.New("DOCKER_HOST must begin with unix://, npipe:// or tcp://")
}

func certificates() (*tls.Config, error) {
	home, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CERT_PATH"), filepath.Join(home, ".docker"))
	own, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	authority, _ := os.ReadFile(filepath.Join(dir, "ca.pem")) // which then adds no root
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(authority) {
		return nil, errors.New("DOCKER_CERT_PATH lacks a valid ca.pem, cert.pem or key.pem")
	}
	return &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}
