package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/berthworks/berth/internal/rules/egress"
)

// reading is how far the first bytes of a connection have been understood.
type reading int

const (
	unsure     reading = iota // they may yet turn out to be TLS or HTTP
	incomplete                // they are, and have not said all that matters
	complete
	unreadable
)

// claim returns the host that a connection's first bytes ask for, as a TLS name or an HTTP host. Other protocols name none.
func claim(first []byte) (host string, how reading) {
	const alert, handshake, majorVersion = 21, 22, 3
	switch {
	case len(first) == 0 || first[0] != alert && first[0] != handshake:
		return httpHost(first)
	case len(first) == 1:
		return "", unsure
	case first[1] == majorVersion:
		return tlsName(first)
	}
	return "", complete
}

// recording plays bytes to a TLS server, and drops its answers.
type recording struct {
	net.Conn
	from *bytes.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.from.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }

func tlsName(first []byte) (name string, how reading) {
	how = unreadable
	err := tls.Server(recording{from: bytes.NewReader(first)}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, how = egress.Canonical(hello.ServerName), complete
		return nil, errors.ErrUnsupported // which ends the handshake here
	}}).Handshake()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "", incomplete
	}
	return name, how
}

// httpHost is as lenient as a server may be in what it takes for a request, and strict about the host in one.
func httpHost(first []byte) (host string, how reading) {
	line, headers, whole := strings.Cut(strings.TrimLeft(string(first), "\r\n"), "\n")
	words := strings.FieldsFunc(line, func(c rune) bool { return c == ' ' || '\t' <= c && c <= '\r' })
	switch {
	case len(words) > 0 && strings.ContainsFunc(words[0], func(c rune) bool { return c <= ' ' || c > '~' }):
		return "", complete
	case !whole && len(words) > 1 && words[0] == strings.ToUpper(words[0]) && (words[1][0] == '/' || strings.HasPrefix(words[1], "http://")):
		return "", incomplete
	case !whole:
		return "", unsure
	case len(words) < 3 || !strings.HasPrefix(strings.ToUpper(words[len(words)-1]), "HTTP/"):
		return "", complete
	}
	var hosts []string
	if _, rest, absolute := strings.Cut(words[1], "://"); absolute && words[1][0] != '/' {
		hosts = append(hosts, rest[:strings.IndexAny(rest+"/", "/?#")])
	} else if strings.EqualFold(words[0], "CONNECT") {
		hosts = append(hosts, words[1])
	}
	for {
		if line, headers, whole = strings.Cut(headers, "\n"); !whole {
			return "", incomplete
		}
		if line == "" || line == "\r" {
			return theOne(hosts)
		}
		if line[0] == ' ' || line[0] == '\t' {
			return "", unreadable // a folded line may go on with the host
		}
		if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(strings.TrimSpace(name), "host") {
			hosts = append(hosts, strings.TrimSpace(value))
		}
	}
}

// theOne returns the host that all of a request's mentions agree on.
func theOne(mentions []string) (host string, how reading) {
	for i, mention := range mentions {
		if colon := strings.LastIndexByte(mention, ':'); colon > 0 && strings.Trim(mention[colon+1:], "0123456789") == "" {
			mention = mention[:colon]
		}
		if mention = egress.Canonical(mention); i > 0 && mention != host {
			return "", unreadable
		}
		host = mention
	}
	return host, complete
}
