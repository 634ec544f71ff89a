package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/inject"
)

// crowd is limits that all clients share. It has a server of its own, which holds all that it is given until the end.
type crowd struct {
	name   string
	memory int
	limits func(capped) []limit
}

func (w crowd) check(t *testing.T) (tried int) {
	u := newUser(t)
	u.ctx = context.Background()
	secure, roots := secureHost(t)
	u.env = append(u.env, "SSL_CERT_FILE="+roots)
	c := u.serveCapped(w.memory, "--host-alias", "plain.test="+echoHost(t), "--host-alias", "secure.test="+secure)
	limits := w.limits(c)
	for _, l := range limits {
		t.Run(l.name, l.check)
	}
	_, err := c.ask("box.list", object{})
	want.NoError(t, err)
	t.Log(c.memory())
	return len(limits)
}

// visits fills one box after another, with so many each.
func (c capped) visits(each int, v visit) func(int) error {
	var site string
	return func(n int) error {
		if n%each == 1 {
			site = c.site()
		}
		release, err := c.visit(site, v)
		c.t.Cleanup(release)
		return err
	}
}

// idlers each make one request. From the limit on, a try fails if the first of them has been closed.
func (c capped) idlers(limit int) func(int) error {
	var first net.Conn
	return func(n int) error {
		conn, err := net.Dial("tcp", strings.TrimPrefix(c.status.URL, "http://"))
		want.NoError(c.t, err)
		c.t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprint(conn, "HEAD /none HTTP/1.1\r\nHost: localhost\r\n\r\n")
		_, err = conn.Read(make([]byte, 4096))
		want.NoError(c.t, err)
		if first = cmp.Or(first, conn); n < limit {
			return nil
		}
		want.NoError(c.t, first.SetReadDeadline(time.Now().Add(time.Second)))
		if _, err := io.ReadAll(first); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		return reached("the oldest has made way")
	}
}

// natsClients has four connections for each token, of which the first is berth's own.
func (c capped) natsClients(limit int) func(int) error {
	var member capped
	return func(n int) error {
		if n%4 == 1 && n <= limit {
			member = c.as(fmt.Sprint("m", n))
			return nil
		}
		conn, err := member.rawNATS("PING\r\n", "PONG")
		c.t.Cleanup(func() { _ = conn.Close() })
		return err
	}
}

// natsTokens also wants a token that has left to make room, and to find its consumer when it is back.
func (c capped) natsTokens() func(int) error {
	first := c.as("first")
	conn, stream := first.eventStream()
	_, err := stream.CreateConsumer(c.ctx, jetstream.ConsumerConfig{Durable: "kept"})
	want.NoError(c.t, err)
	replace := func(leaving *nats.Conn, member capped) (coming *nats.Conn, err error) {
		leaving.Close()
		for began := time.Now(); coming == nil && time.Since(began) < patience; { // until the door has seen it go
			coming, err = member.dialNATS()
		}
		return coming, err
	}
	return func(n int) error {
		if n == 1 {
			return nil
		}
		member := c.as(fmt.Sprint("m", n))
		_, refusal := member.dialNATS()
		if refusal == nil {
			return nil
		}
		conn, err := replace(conn, member)
		if err == nil {
			_, err = replace(conn, first)
		}
		if err == nil {
			_, stream = first.eventStream()
			_, err = stream.Consumer(c.ctx, "kept")
		}
		return cmp.Or(err, refusedByNATS(refusal))
	}
}

// connects opens as many connections as it is told, each with a burst both ways, and stays behind to hold them.
const connects = `
import os, signal, socket, ssl, sys
held, host, tls = [], sys.argv[1], ssl.create_default_context()
address = socket.gethostbyname(host)
for _ in range(int(sys.argv[2])):
    conn = socket.create_connection((address, 443))
    held.append(tls.wrap_socket(conn, server_hostname=host) if host == "secure.test" else conn)
    held[-1].sendall(f"POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: 20000\r\n\r\n".encode() + bytes(20000))
    assert held[-1].makefile("rb").read(20000).count(0) > 19000
if os.fork(): os._exit(0)
os.closerange(0, 3)
signal.pause()
`

// echoHost returns the address of one that sends back what it gets.
func echoHost(t *testing.T) string {
	host, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	t.Cleanup(func() { _ = host.Close() })
	go func() {
		for conn, err := host.Accept(); err == nil; conn, err = host.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // which would else take a pipe each
			}()
		}
	}()
	return host.Addr().String()
}

// secureHost answers with the request's body, and never ends. roots is the file that vouches for it.
func secureHost(t *testing.T) (address, roots string) {
	authority, roots := &inject.Authority{KeyPath: filepath.Join(t.TempDir(), "key")}, filepath.Join(t.TempDir(), "roots")
	root, err := authority.RootFor([]string{"secure.test"})
	want.NoError(t, cmp.Or(err, os.WriteFile(roots, root, 0o600)))
	leaf, err := new(inject.Leaves).Of("secure.test", authority.Sign)
	want.NoError(t, err)
	host := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	host.EnableHTTP2, host.TLS = true, &tls.Config{Certificates: []tls.Certificate{*leaf}}
	host.StartTLS()
	t.Cleanup(func() {
		host.CloseClientConnections()
		host.Close()
	})
	return host.Listener.Addr().String(), roots
}

// connections fills boxes with so many each, beside those that are not counted.
func (c capped) connections(host string, uncounted, each int) func(int) error {
	var box string
	var open int
	connect := func(n int) error {
		got := c.try("exec", box, "--", "python3", "-c", connects, host, fmt.Sprint(n))
		if got.status == 0 {
			return nil
		} else if strings.Contains(c.must("egress", "log", "--json", box), `"`+string(events.EgressLimit)+`"`) {
			return reached("a reset, with the reason limit")
		}
		return errors.New(got.stderr)
	}
	return func(n int) (err error) {
		for open < n && err == nil {
			more, first := min(n-open, each-open%each), 0
			if open%each == 0 {
				box, first = c.box(object{"allow": []string{host}, "headers": object{"secure.test": object{"Key": "a secret"}}}), uncounted
			}
			open, err = open+more, connect(first+more)
		}
		return err
	}
}

// artifacts has eight steps keep one each at once and copy it back, and then sixteen readers begin before any goes on.
func (c capped) artifacts(size int) error {
	const many = 8
	copies := func(id, from, to string) object {
		return object{"id": id, "copy": object{"from": from, "to": to}, "matrix": object{"i": listOf(many, itself)}, "parallel": many}
	}
	run, err := askFor[protocol.Run](c, "run.start", object{"wait": true, "workflow": object{"name": "w", "boxes": object{"b": object{"boot": object{}}}, "steps": []object{
		{"id": "a", "box": "b", "run": fmt.Sprintf("truncate -s %d a", size)},
		copies("keep", "b:a", "artifact:a${{ matrix.i }}"), copies("back", "artifact:a${{ matrix.i }}", "b:back"),
		{"id": "same", "box": "b", "run": "cmp a back"},
	}}})
	if err != nil {
		return err
	}
	run.Steps = slices.Concat(run.Steps[1].Items, run.Steps) // whose errors say more than their step's
	if err := refusalOfRun(run, "an artifact may have"); err != nil {
		return err
	}
	wanted := sha256.Sum256(make([]byte, size))
	var reading errgroup.Group
	var begun sync.WaitGroup
	begun.Add(2 * many)
	for i := range 2 * many {
		reading.Go(func() error {
			request, _ := http.NewRequestWithContext(c.ctx, http.MethodGet, fmt.Sprintf("%s%s?run=%s&name=a%d", c.status.URL, protocol.RouteArtifact, run.ID, i%many), nil)
			request.Header.Set("Authorization", "Bearer "+c.token)
			response, err := http.DefaultClient.Do(request)
			begun.Done()
			if begun.Wait(); err != nil {
				return err
			}
			defer response.Body.Close()
			sum := sha256.New()
			if _, err = io.Copy(sum, response.Body); err == nil && [sha256.Size]byte(sum.Sum(nil)) != wanted {
				err = errors.New("an artifact has changed")
			}
			return err
		})
	}
	return reading.Wait()
}

func crowds() []crowd {
	const ample = 2 << 30
	uploads, sockets := visit{header: "Content-Length: 1000000\r\n"}, visit{header: "Connection: upgrade\r\nUpgrade: websocket\r\n"}
	doors := func(c capped, part int) []limit {
		return []limit{
			count("NATS connections", 8192/part, c.natsClients(8192/part)),
			count("visits with uploads", 4096/part, c.visits(256, uploads)),
		}
	}
	gateway := func(c capped, part int) limit {
		return most("boxes' connections beyond 32 each", 8192/part, c.connections("plain.test", 32, 480))
	}
	alone := func(name string, l func(capped) limit) crowd {
		return crowd{name, memoryCap, func(c capped) []limit { return []limit{l(c)} }}
	}
	return []crowd{
		{"all at once in 512 MiB", memoryCap, func(c capped) []limit {
			return append(doors(c, 4), gateway(c, 4), count("idle connections", 2048, c.idlers(2048)))
		}},
		// Together, these two would take over 30,000 descriptors.
		{"the doors in 2 GiB", ample, func(c capped) []limit { return doors(c, 1) }},
		{"the gateway in 2 GiB", ample, func(c capped) []limit { return []limit{gateway(c, 1)} }},
		alone("WebSockets", func(c capped) limit { return count("to all boxes", 1024, c.visits(256, sockets)) }),
		alone("visits with long headers", func(c capped) limit {
			return count("that count as eight", 1024/8, c.visits(256/8, visit{asked: 64 << 10, answered: 63 << 10}))
		}),
		alone("visits with many headers", func(c capped) limit {
			return count("that count as 64", 1024/64, c.visits(256/64, visit{header: strings.Join(numbered(7750, "a%d:\r\n"), "")}))
		}),
		alone("tokens", func(c capped) limit { return count("at the NATS door", 512, c.natsTokens()) }),
		alone("admin's requests", func(c capped) limit {
			return limit{name: "under way over NATS", last: 2000, past: 2048, try: c.crowdNATS()}
		}),
		alone("connections", func(c capped) limit { return most("of one box", 512, c.connections("plain.test", 0, 513)) }),
		alone("connections to a secret's host", func(c capped) limit {
			return most("that count as eight", 2048/8, c.connections("secure.test", 32, 480))
		}),
		alone("many artifacts", func(c capped) limit { return most("that are kept and read at once", 64<<20, c.artifacts) }),
		alone("a stream's events", func(c capped) limit { return most("that it keeps", 100_000, c.fillStream) }),
		alone("a stream's bytes", func(c capped) limit {
			return limit{name: "that it keeps", last: 64 << 20, past: 64<<20 + 34<<10, try: c.fillStreamTo}
		}),
	}
}
