package inject

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	host  = "example.com" // the name in the certificate of httptest
	value = `sk-real/value+"1"`
)

// bound is a client in a box, whose connections to the host go through a Host.
type bound struct {
	*http.Client
	Host
	removed  atomic.Bool
	crowded  atomic.Bool
	received chan http.Header
}

func bind(t *testing.T, trusted bool, answer http.HandlerFunc) *bound {
	b := &bound{received: make(chan http.Header, 16)}
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.received <- r.Header
		answer(w, r)
	}))
	upstream.EnableHTTP2, upstream.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	upstream.StartTLS()
	authority, leaves := &Authority{KeyPath: filepath.Join(t.TempDir(), "key")}, &Leaves{}
	b.Host = Host{Name: host, Port: 443, Roots: x509.NewCertPool()}
	b.Certificate = func(context.Context) (*tls.Certificate, error) { return leaves.Of(host, authority.Sign) }
	if trusted {
		b.Roots.AddCert(upstream.Certificate())
	}
	b.Secrets = func(context.Context) ([]Secret, error) {
		if b.removed.Load() {
			return nil, nil
		}
		return []Secret{{Placeholder: "PLACEHOLDER", Value: value}}, nil
	}
	root, err := authority.RootFor([]string{host})
	want.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root)

	gateway, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := gateway.Accept(); err == nil; conn, err = gateway.Accept() {
			serving.Go(func() {
				b.Serve(t.Context(), conn, func(context.Context) (net.Conn, error) { return net.Dial("tcp", upstream.Listener.Addr().String()) },
					func() (func(), bool) { return func() {}, !b.crowded.Load() })
			})
		}
	})
	b.Client = &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", gateway.Addr().String())
		},
	}}
	t.Cleanup(func() {
		_ = gateway.Close()
		serving.Wait()
		upstream.Close()
	})
	return b
}

// get returns all that the box sees of an answer.
func (b *bound) get(t *testing.T, change func(*http.Request)) (status int, seen string) {
	t.Helper()
	interim := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		seen += fmt.Sprint(header)
		return nil
	}}
	request, err := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), interim), http.MethodGet, "https://"+host+"/PLACEHOLDER?a=PLACEHOLDER;b", nil)
	want.NoError(t, err)
	request.Header.Set("X-Key", "Bearer PLACEHOLDER")
	change(request)
	response, err := b.Do(request)
	want.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	want.NoError(t, err)
	return response.StatusCode, seen + fmt.Sprint(response.Header, string(body), response.Trailer)
}

func asItIs(*http.Request) {}

func TestTheHostGetsTheValueInHeadersAndTheBoxNeverGetsItBack(t *testing.T) {
	b := bind(t, true, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Echo", r.Header.Get("X-Key"))
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		fmt.Fprintf(zipped, "%s %s %q %s", r.RequestURI, r.Header.Get("X-Key"), r.Header.Get("X-Key"), r.Header.Get("Authorization"))
		_ = zipped.Close()
		w.Header().Set(http.TrailerPrefix+"Last", r.Header.Get("X-Key"))
	})
	status, seen := b.get(t, func(r *http.Request) { r.SetBasicAuth("git", "PLACEHOLDER") })
	header, basic := <-b.received, base64.StdEncoding.EncodeToString([]byte("git:"+value))
	want.Equal(t, []any{status, header.Get("X-Key"), header.Get("Authorization")}, []any{http.StatusOK, "Bearer " + value, "Basic " + basic})
	want.Contains(t, seen, "/PLACEHOLDER?a=PLACEHOLDER;b Bearer ***")
	want.Equal(t, []any{strings.Count(seen, "Bearer ***"), strings.Contains(seen, "sk-"), strings.Contains(seen, basic[:8])}, []any{5, false, false})

	b.removed.Store(true)
	b.get(t, asItIs)
	want.Equal(t, (<-b.received).Get("X-Key"), "Bearer PLACEHOLDER")
}

func TestWhatCouldGiveTheValueAwayIsRefused(t *testing.T) {
	encoded := bind(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "unreadable")
	})
	for status, change := range map[int]func(*http.Request){
		http.StatusMisdirectedRequest:          func(r *http.Request) { r.Host = "another.example" },
		http.StatusRequestHeaderFieldsTooLarge: func(r *http.Request) { r.Header.Set("Many", strings.Repeat("PLACEHOLDER", maxReplacements)) },
	} {
		got, _ := encoded.get(t, change)
		want.Equal(t, []int{got, len(encoded.received)}, []int{status, 0})
	}
	_, seen := encoded.get(t, asItIs)
	want.Contains(t, seen, "cannot be masked")

	encoded.crowded.Store(true)
	status, _ := encoded.get(t, asItIs)
	want.Equal(t, status, http.StatusTooManyRequests)

	impostor := bind(t, false, func(http.ResponseWriter, *http.Request) {})
	_, seen = impostor.get(t, asItIs)
	want.Contains(t, seen, "certificate is not trusted")
	want.Equal(t, len(impostor.received), 0)
}

func TestARequestIsLimitedOnBothSides(t *testing.T) {
	b := bind(t, true, func(http.ResponseWriter, *http.Request) {})
	b.Transport.(*http.Transport).ForceAttemptHTTP2 = false // whose client would keep to the limit by itself
	for _, c := range []struct {
		key    string
		status int
	}{
		{strings.Repeat("PLACEHOLDER", 16), http.StatusOK},
		{strings.Repeat("PLACEHOLDER", 17), http.StatusRequestHeaderFieldsTooLarge},
		{strings.Repeat("a", 64<<10), http.StatusOK},
		{strings.Repeat("a", 72<<10), http.StatusRequestHeaderFieldsTooLarge},
	} {
		status, _ := b.get(t, func(r *http.Request) { r.Header.Set("X-Key", c.key) })
		want.Equal(t, status, c.status)
	}
	want.Equal(t, len(b.received), 2)
}

func TestTheUsualSpellingsOfAValueAreMasked(t *testing.T) {
	var m masks
	m.addValue(`pä"s&/w! 012345`)
	for _, echoed := range []string{
		`pä\"s&/w! 012345`, `pä\"s\u0026/w! 012345`, `p\u00e4\"s&\/w! 012345`, `pä&quot;s&amp;/w! 012345`,
		`p%C3%A4%22s&/w!%20012345`, `p%C3%A4%22s%26%2Fw!%20012345`, `p%C3%A4%22s%26%2Fw%21+012345`,
	} {
		want.Equal(t, m.text(echoed), strings.Repeat("*", len(echoed)))
	}
	m.addValue("sk-PLAIN-0123")
	header := http.Header{"Sk-Plain-0123": {"1"}, "Other": {"2"}}
	m.header(header)
	want.Equal(t, header, http.Header{"Other": {"2"}})
}

func TestAValueIsMaskedFromEightBytesOn(t *testing.T) {
	for value, shown := range map[string]string{"1234567": "1234567", "12345678": "********"} {
		var m masks
		m.addValue(value)
		want.Equal(t, m.text(value), shown)
	}
}

func TestACertificateIsKeptForHalfOfItsSevenDaysAmongAThousandOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, leaves := &Authority{KeyPath: filepath.Join(t.TempDir(), "key")}, &Leaves{}
		of := func(host string) *tls.Certificate {
			leaf, err := leaves.Of(host, authority.Sign)
			want.NoError(t, err)
			return leaf
		}
		first := of(host)
		want.Equal(t, time.Until(first.Leaf.NotAfter), 7*24*time.Hour)
		time.Sleep(84*time.Hour - time.Second)
		want.Equal(t, of(host) == first, true)
		time.Sleep(time.Second)
		second := of(host)
		want.Equal(t, second == first, false)

		for len(leaves.byHost) < 1023 {
			leaves.byHost[fmt.Sprint(len(leaves.byHost))] = first
		}
		of("a.test")
		want.Equal(t, of(host) == second, true)
		of("b.test")
		want.Equal(t, len(leaves.byHost), 1)
	})
}

func TestStreamsFlowAsTheyCome(t *testing.T) {
	next := make(chan struct{})
	b := bind(t, true, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			fmt.Fprint(w, "first s")
			_ = http.NewResponseController(w).Flush()
			<-next
			return
		}
		socket, _ := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		defer func() { _ = socket.CloseNow() }()
		_, message, _ := socket.Read(r.Context())
		_ = socket.Write(r.Context(), websocket.MessageText, append(message, r.Header.Get("X-Key")...))
		_, _, _ = socket.Read(r.Context())
	})
	response, err := b.Get("https://" + host + "/events")
	want.NoError(t, err)
	defer response.Body.Close()
	first, err := bufio.NewReader(response.Body).Peek(len("first s"))
	close(next)
	want.Equal(t, []any{string(first), err}, []any{"first s", nil})

	socket, _, err := websocket.Dial(t.Context(), "wss://"+host, &websocket.DialOptions{ //nolint:bodyclose // the socket is the body
		HTTPClient: b.Client, HTTPHeader: http.Header{"X-Key": {"PLACEHOLDER"}}, CompressionMode: websocket.CompressionContextTakeover,
	})
	want.NoError(t, err)
	defer func() { _ = socket.CloseNow() }()
	want.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte("key ")))
	_, message, err := socket.Read(t.Context())
	want.Equal(t, []any{string(message), err}, []any{"key " + strings.Repeat("*", len(value)), nil})
}

func TestABoxsRootVouchesOnlyForItsOwnHosts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	root, err := (&Authority{KeyPath: path}).RootFor([]string{"a.example", "b.example"})
	want.NoError(t, err)
	roots, restarted := x509.NewCertPool(), &Authority{KeyPath: path}
	roots.AppendCertsFromPEM(root)
	for name, vouched := range map[string]bool{"a.example": true, "b.example": true, "c.example": false} {
		leaf, err := new(Leaves).Of(name, restarted.Sign)
		want.NoError(t, err)
		_, err = leaf.Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots})
		want.Equal(t, err == nil, vouched)
	}
}

func TestAnAuthorityApartVouchesOnlyForItsOwnMachine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	authorityOf := func(name string) (authority *Authority) {
		if authority = (&Authority{KeyPath: path}); name != "" {
			var err error
			authority, err = authority.Apart(name)
			want.NoError(t, err)
		}
		return authority
	}
	leaf, err := new(Leaves).Of("a.example", authorityOf("desk").Sign)
	want.NoError(t, err)
	for _, name := range []string{"desk", "laptop", ""} {
		root, err := authorityOf(name).RootFor([]string{"a.example"})
		want.NoError(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(root)
		_, err = leaf.Leaf.Verify(x509.VerifyOptions{DNSName: "a.example", Roots: roots})
		want.Equal(t, err == nil, name == "desk")
	}
}

// pieces gives at most a few bytes to each read.
type pieces struct {
	io.Reader
	random *rand.Rand
}

func (p pieces) Read(b []byte) (int, error) {
	return p.Reader.Read(b[:min(len(b), 1+p.random.IntN(12))])
}

func FuzzMasksHoweverAStreamIsCut(f *testing.F) {
	for seed := range uint64(200) {
		f.Add("sk-ssk-sk-secret", "sk-s%sk-sk-%%sk-ssk-s", seed)
		f.Add("abababab", "ab%ab.%a", seed)
	}
	f.Fuzz(func(t *testing.T, secret, text string, seed uint64) {
		if len(secret) < minMasked || strings.Contains(secret, "*") {
			return
		}
		whole := []byte(strings.ReplaceAll(text, "%", secret))
		hidden := masks{[]byte(secret)}
		got, err := io.ReadAll(&maskedReader{from: pieces{bytes.NewReader(whole), rand.New(rand.NewPCG(seed, 0))}, masks: hidden})
		want.NoError(t, err)
		want.Equal(t, len(got), len(whole))
		wanted, shown := []byte(hidden.text(string(whole))), 0
		for i := range got {
			switch {
			case got[i] == wanted[i]:
				shown = 0
			case got[i] != whole[i] || shown+1 >= minHeld:
				t.Fatalf("%q is not %q", got, wanted)
			default:
				shown++
			}
		}
	})
}
