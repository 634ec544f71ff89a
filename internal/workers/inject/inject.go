// Package inject puts secrets into a box's requests on their way out, so that the box never holds them.
//
// It stands in for one host on one connection: it speaks HTTP with the box, replaces placeholders in the headers of each
// request, sends that on to the real host, and masks the secrets in what comes back. All that the box sends is untrusted.
package inject

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	// maxReplacements bounds how far a request can be made to grow.
	maxReplacements = 16
	maxStreams      = 32 // of one HTTP/2 connection
	headerTimeout   = 30 * time.Second
	idleTimeout     = 2 * time.Minute
)

// Secret is a value, and the text that stands for it in a box. With Header it has no such text, and is set on every request.
type Secret struct{ Placeholder, Value, Header string }

// Host is one to which secrets are bound.
type Host struct {
	Name      string
	Port      int
	Plaintext bool
	// Secrets is asked for each request, so that a change holds also on a connection that is open.
	Secrets func(context.Context) ([]Secret, error)
	// Certificate is the one to show the box.
	Certificate func(context.Context) (*tls.Certificate, error)
	// Roots vouch for the real host. Nil stands for the system's.
	Roots *x509.CertPool
}

// Serve carries the requests of one connection from a box, and returns once that and all its requests have ended.
// Each request needs room.
func (h Host) Serve(ctx context.Context, fromBox net.Conn, dial func(context.Context) (net.Conn, error), room func() (free func(), ok bool)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	transport := &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig: &tls.Config{ServerName: h.Name, RootCAs: h.Roots}, TLSHandshakeTimeout: headerTimeout,
		ForceAttemptHTTP2: true, MaxResponseHeaderBytes: maxHeaderBytes, ExpectContinueTimeout: time.Second, IdleConnTimeout: idleTimeout,
	}
	defer transport.CloseIdleConnections()
	// Each request holds this, so that taking it waits for them all.
	var handling sync.RWMutex
	defer handling.Lock()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handling.TryRLock() {
				return
			}
			defer handling.RUnlock()
			free, ok := room()
			if !ok {
				refuse(w, http.StatusTooManyRequests, "the box has too many connections and requests under way")
				return
			}
			defer free()
			h.forward(w, r, transport)
		}),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		HTTP2:     &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 256 << 10},
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return h.Certificate(ctx) }},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // a box must not be able to fill the server's log
	}
	defer context.AfterFunc(ctx, func() { _ = fromBox.Close() })()
	defer fromBox.Close()
	if listener := listenTo(fromBox); h.Plaintext {
		_ = server.Serve(listener)
	} else {
		_ = server.ServeTLS(listener, "", "")
	}
	cancel()
}

func refuse(w http.ResponseWriter, status int, why string) { http.Error(w, "berth: "+why, status) }

func (h Host) forward(w http.ResponseWriter, r *http.Request, transport http.RoundTripper) {
	// A server that several sites share would hand the secret to whichever one the request names.
	if name, _, _ := strings.Cut(r.Host, ":"); !strings.EqualFold(strings.TrimSuffix(name, "."), h.Name) || r.Method == http.MethodConnect {
		refuse(w, http.StatusMisdirectedRequest, "this connection carries only requests to "+h.Name)
		return
	}
	secrets, err := h.Secrets(r.Context())
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, "the secrets for "+h.Name+" cannot be read; see `berth secret ls` and the server's log")
		return
	}
	header := r.Header.Clone()
	hidden, fits := substitute(header, secrets)
	if !fits {
		refuse(w, http.StatusRequestHeaderFieldsTooLarge, "a request may have "+strconv.Itoa(maxReplacements)+" placeholders")
		return
	}
	// What comes back has to be readable, to be masked. The transport asks for gzip by itself, and undoes it.
	header.Del("Accept-Encoding")
	header.Del("Sec-WebSocket-Extensions")
	r = r.WithContext(r.Context())
	r.Header = header
	proxy := httputil.ReverseProxy{
		Rewrite: h.aim, Transport: transport, FlushInterval: -1, ModifyResponse: hidden.response,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, http.StatusBadGateway, "the request to "+h.Name+" failed: "+describe(err))
		},
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // which HTTP/2 has anyway
	defer hidden.header(w.Header())                      // for trailers
	proxy.ServeHTTP(maskedHeaders{w, hidden}, r)
}

// aim leaves the request as the box wrote it, but for where it goes.
func (h Host) aim(r *httputil.ProxyRequest) {
	scheme, usual := "https", 443
	if h.Plaintext {
		scheme, usual = "http", 80
	}
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = scheme, net.JoinHostPort(h.Name, strconv.Itoa(h.Port)), r.In.URL.RawQuery
	if r.Out.Host = r.Out.URL.Host; h.Port == usual {
		r.Out.Host = h.Name
	}
}

var errUnreadable = errors.New("its answer has an encoding in which secrets cannot be masked")

// describe leaves out what may quote the host's bytes, or name an address that the box is not to know.
func describe(err error) string {
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted: " + unverified.Err.Error()
	} else if errors.Is(err, errUnreadable) {
		return err.Error()
	}
	return "it cannot be reached, or gave no proper answer"
}

// substitute replaces placeholders, also within Basic credentials, and returns all that must not come back.
func substitute(header http.Header, secrets []Secret) (hidden masks, fits bool) {
	room := maxReplacements
	replace := func(text string) string {
		for _, secret := range secrets {
			if secret.Header != "" {
				continue
			}
			if room -= strings.Count(text, secret.Placeholder); room >= 0 {
				text = strings.ReplaceAll(text, secret.Placeholder, secret.Value)
			}
		}
		return text
	}
	for _, secret := range secrets {
		hidden.addValue(secret.Value)
	}
	for name, values := range header {
		for i, value := range values {
			scheme, encoded, _ := strings.Cut(value, " ")
			credentials, err := base64.StdEncoding.DecodeString(encoded)
			if name != "Authorization" || !strings.EqualFold(scheme, "Basic") || err != nil {
				values[i] = replace(value)
			} else if replaced := replace(string(credentials)); replaced != string(credentials) {
				encoded = base64.StdEncoding.EncodeToString([]byte(replaced))
				values[i] = scheme + " " + encoded
				hidden.add(encoded)
			}
		}
	}
	for _, secret := range secrets {
		if secret.Header != "" {
			header.Set(secret.Header, secret.Value)
			if _, credentials, found := strings.Cut(secret.Value, " "); found && strings.EqualFold(secret.Header, "Authorization") {
				hidden.addValue(credentials)
			}
		}
	}
	return hidden, room >= 0
}

func (m masks) response(r *http.Response) error {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" && r.ContentLength != 0 && r.Request.Method != http.MethodHead {
		return errUnreadable
	}
	m.header(r.Header)
	masked := &maskedReader{from: r.Body, masks: m}
	if upgraded, ok := r.Body.(io.WriteCloser); ok {
		r.Status = "" // which is passed on, unlike that of other answers
		r.Body = struct {
			io.Reader
			io.WriteCloser
		}{masked, upgraded}
	} else {
		r.Body = struct {
			io.Reader
			io.Closer
		}{masked, r.Body}
	}
	return nil
}

// maskedHeaders also covers the interim answers that come before the real one.
type maskedHeaders struct {
	http.ResponseWriter
	masks masks
}

func (w maskedHeaders) WriteHeader(status int) {
	w.masks.header(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func (w maskedHeaders) Unwrap() http.ResponseWriter { return w.ResponseWriter }
