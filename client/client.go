// Package client is the Go client of a berth server.
//
//	c, err := client.New(client.Options{}) // BERTH_URL and BERTH_TOKEN, or else the server of BERTH_HOME
//	box, err := c.Boot(ctx, protocol.BootRequest{Name: "build"})
//	exec, err := c.Run(ctx, protocol.ExecRequest{Box: box.ID, Args: []string{"uname", "-a"}})
//	fmt.Printf("%s", exec.Stdout.Data)
//	_, err = c.Remove(ctx, protocol.RemoveRequest{Box: box.ID})
//
// Failures are *protocol.Error; match their codes with protocol.CodeOf. Every change carries a request key, so the client
// rides out a busy or restarting server by asking again, and nothing is done twice.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/unixsock"
)

const (
	defaultPatience = time.Minute
	dialTimeout     = 10 * time.Second
	maxIdleConns    = 256
)

// Options says which server to use. With neither URL nor Home, they are taken from BERTH_URL, BERTH_TOKEN and BERTH_HOME.
type Options struct {
	URL   string
	Token string
	// CAFile names a PEM file with the certificates to trust for an https URL, in place of the system's. The default is BERTH_CA.
	CAFile string
	// Home is the data folder of a server on this machine, which is reached through its private socket.
	Home string
	// Patience is how long a call goes on trying while a server that it has reached is busy or away. The default is a minute.
	Patience time.Duration
	// OnDown is called when nothing listens, and may start a server. If it returns nil the call is tried again. wasUp says
	// whether this client has reached the server before. Without OnDown, only then is the call tried again.
	OnDown func(ctx context.Context, wasUp bool) error
}

// Client talks to one server. Any number of goroutines may use it.
type Client struct {
	options Options
	base    string
	home    home.Dir // empty when the server is named by URL
	http    *http.Client
	wasUp   atomic.Bool
}

// New returns a client. It does not connect yet.
func New(options Options) (*Client, error) {
	if options.URL == "" && options.Home == "" {
		options.URL, options.Token = os.Getenv("BERTH_URL"), cmp.Or(options.Token, os.Getenv("BERTH_TOKEN"))
	}
	options.Patience, options.Token = cmp.Or(options.Patience, defaultPatience), strings.TrimSpace(options.Token)
	c := &Client{options: options, base: "http://berth"}
	transport := &http.Transport{
		DialContext: c.dial, TLSHandshakeTimeout: dialTimeout, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
	c.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var err error
	if options.URL == "" {
		c.home, err = home.Find(options.Home)
		return c, err
	}
	parsed, err := url.Parse(strings.TrimSpace(options.URL))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give it as `berth server status` prints it, such as http://127.0.0.1:8080",
			"%.200q is not the URL of a server", options.URL)
	}
	if !printableASCII(options.Token) {
		return nil, protocol.Errorf(protocol.CodeUnauthenticated, "copy it again from admin.token in the server's home", "the token has characters that no token has")
	}
	if parsed.Scheme == "https" {
		transport.TLSClientConfig, err = trusting(cmp.Or(options.CAFile, os.Getenv("BERTH_CA")))
	} else if options.Token != "" && !isLoopback(parsed.Hostname()) {
		err = protocol.Errorf(protocol.CodeInvalidRequest, "start the server with --tls-cert and --tls-key, and use its https URL",
			"the token would cross the network to %.200s in the clear", parsed.Host)
	}
	if err != nil {
		return nil, err
	}
	c.base = strings.TrimRight(parsed.String(), "/")
	return c, nil
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func trusting(caFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return config, nil
	}
	certificates, err := os.ReadFile(caFile)
	if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(certificates) {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "set BERTH_CA to a PEM file with the certificate that signed the server's", "%q cannot be used: %v", caFile, err)
	}
	return config, nil
}

func printableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' })
}

// Close drops the connections that are kept for later calls.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// dialError marks a request that never left.
type dialError struct{ error }

func (c *Client) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if c.home == "" {
		conn, err = dialer.DialContext(ctx, network, address)
	} else if conn, err = unixsock.Dial(ctx, c.home.Path(home.Socket)); errors.Is(err, unixsock.ErrTooLong) {
		var server home.Server
		if server, err = c.home.Server(); err == nil {
			conn, err = dialer.DialContext(ctx, "tcp", strings.TrimPrefix(server.URL, "http://"))
		}
	}
	if err != nil {
		return nil, dialError{err}
	}
	c.wasUp.Store(true)
	return conn, nil
}

func (c *Client) header() http.Header {
	header, token := http.Header{}, c.options.Token
	if token == "" && c.home != "" && !unixsock.Fits(c.home.Path(home.Socket)) {
		token, _ = c.home.Token() // without it the server says what is missing
	}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

type requestKey struct{}

// WithRequestKey makes the change that is made with the returned context safe to repeat, also from another process: for
// 24 hours, the same request with the same key gets the first answer. Use each key for one change.
func WithRequestKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, requestKey{}, key)
}
