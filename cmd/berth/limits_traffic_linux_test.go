package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/want"
)

// reached stands for a limit that shows otherwise than by an error of berth's.
func reached(how any) error { return protocol.Errorf(protocol.CodeLimitReached, "use less", "%v", how) }

// holding keeps what each try has opened until one fails, and then gives the descriptors back.
func holding(open func(n int) (release func(), _ error)) func(int) error {
	var held []func()
	return func(n int) error {
		release, err := open(n)
		if held = append(held, release); err != nil {
			for _, release := range held {
				release()
			}
		}
		return err
	}
}

// endlessAnswers has a header of as many bytes as the path says, and a body that falls silent after a burst.
const endlessAnswers = `
import os, socket
server, held = socket.create_server(("127.0.0.1", 8000)), []
if os.fork(): os._exit(0)
os.closerange(0, 3)
while True:
    held.append(server.accept()[0])
    lines = held[-1].makefile("rb")
    size, status = int(lines.readline().split()[1][1:]), b"200 OK"
    while line := lines.readline().strip():
        if line == b"Upgrade: websocket": status = b"101 OK\r\nConnection: upgrade\r\n" + line
    held[-1].sendall((b"HTTP/1.1 " + status + b"\r\nPad: ").ljust(size - 4, b"a") + b"\r\n\r\n" + bytes(20000))
`

// site returns the host name of a new box's public port.
func (c capped) site() string {
	box := c.box(object{})
	c.must("exec", box, "--", "python3", "-c", endlessAnswers)
	port, err := c.ask("port.expose", object{"box": box, "port": 8000, "public": true})
	want.NoError(c.t, err)
	return strings.TrimPrefix(port["url"].(string), "http://")
}

// visit is a request with more lines of header, and the sizes to which its header and that of the answer are padded.
type visit struct {
	header          string
	asked, answered int
}

// visit leaves a request to a site under way.
func (c capped) visit(site string, v visit) (release func(), _ error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.status.URL, "http://"))
	if err != nil {
		return func() {}, err
	}
	release = func() { _ = conn.Close() }
	start := fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: %s\r\n%sPad: ", v.answered, site, v.header)
	fmt.Fprint(conn, start, letters(max(v.asked-len(start)-4, 1)), "\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it ends with the connection
	switch {
	case err != nil || response.StatusCode <= http.StatusOK:
		return release, err
	case response.StatusCode == http.StatusRequestHeaderFieldsTooLarge:
		return release, reached(response.Status)
	}
	if err = refusalIn(response.Body); v.answered > v.asked && protocol.CodeOf(err) == protocol.CodePortFailed {
		err = reached(err)
	}
	return release, err
}

// portLimits are those of docs/ports.md, and what is left of docs/secrets.md.
func (c capped) portLimits() []limit {
	site := sync.OnceValue(c.site)
	return []limit{
		{name: "a visitor's header", last: 64 << 10, past: 68<<10 + 1, try: holding(func(n int) (func(), error) { return c.visit(site(), visit{asked: n}) })},
		most("the header of a port's answer", 64<<10, holding(func(n int) (func(), error) { return c.visit(site(), visit{answered: n}) })),
		most("all of a box's headers", 32<<10, c.boots("headers", func(n int) any { return object{"a.test": object{"a": letters(n - 1)}} })),
	}
}

// eventStream opens the token's own.
func (c capped) eventStream() (*nats.Conn, jetstream.Stream) {
	conn, err := c.dialNATS()
	want.NoError(c.t, err)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	want.NoError(c.t, err)
	stream, err := js.Stream(c.ctx, protocol.StreamEvents)
	want.NoError(c.t, err)
	return conn, stream
}

// fillStream publishes until the stream has had n events, and fails if it has let one go.
func (c capped) fillStream(n int) error {
	conn, stream := c.eventStream()
	return c.publishUpTo(conn, stream, n, "1")
}

// fillStreamTo does so with as many large events as fit in so many bytes.
func (c capped) fillStreamTo(size int) (err error) {
	const upTo = 33 << 10 // that each takes in the stream
	conn, stream := c.eventStream()
	for more := 1; more > 0 && err == nil; {
		state := stream.CachedInfo().State
		more = (size - int(state.Bytes)) / upTo
		err = c.publishUpTo(conn, stream, int(state.LastSeq)+more, `"`+letters(32<<10-2)+`"`)
	}
	return err
}

func (c capped) publishUpTo(conn *nats.Conn, stream jetstream.Stream, n int, data string) error {
	var publishing errgroup.Group
	publishing.SetLimit(256)
	for range uint64(n) - stream.CachedInfo().State.LastSeq {
		publishing.Go(func() error {
			_, err := conn.Request("berth.publish.a", []byte(data), patience)
			return err
		})
	}
	err := publishing.Wait()
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	for again := time.Tick(50 * time.Millisecond); err == nil && stream.CachedInfo().State.LastSeq < uint64(n); <-again {
		_, err = stream.Info(ctx)
	}
	if state := stream.CachedInfo().State; err == nil && state.FirstSeq > 1 {
		return reached(fmt.Sprintf("it keeps %d, from number %d", state.Msgs, state.FirstSeq))
	}
	return err
}

// rawNATS logs in, sends text, and reads up to an awaited line or NATS's refusal.
func (c capped) rawNATS(text, awaited string) (net.Conn, error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.status.NATSURL, "nats://"))
	want.NoError(c.t, err)
	go fmt.Fprintf(conn, "CONNECT {\"auth_token\":%q}\r\n%s", c.token, text)
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "-ERR") {
			return conn, refusedByNATS(errors.New(lines.Text()))
		} else if strings.Contains(lines.Text(), awaited) {
			return conn, nil
		}
	}
	return conn, io.ErrUnexpectedEOF
}

// sendRaw sends a message that a client library would hold back. Berth's refusal shows that NATS has carried it.
func (c capped) sendRaw(size int) error {
	conn, err := c.rawNATS(fmt.Sprintf("SUB reply 1\r\nPUB berth.api.box.list reply %d\r\n%s\r\n", size, letters(size)), string(protocol.CodeRequestTooLarge))
	_ = conn.Close()
	return err
}

// crowdNATS makes a try of a request that is the nth, while the others wait.
func (c capped) crowdNATS() func(int) error {
	conn, err := c.dialNATS()
	want.NoError(c.t, err)
	waiting, err := conn.SubscribeSync(nats.NewInbox())
	want.NoError(c.t, err)
	sent := 0
	return func(n int) error {
		for ; sent < n-1; sent++ {
			want.NoError(c.t, conn.PublishRequest("berth.api.task.poll", waiting.Subject, []byte(`{"names":["never"],"max":1,"waitMs":30000}`)))
		}
		err := c.askNATS(conn, "berth.api.box.list", nil)
		if err != nil {
			conn.Close()
		}
		return err
	}
}

// streamLimits are the rest of docs/nats.md.
func (c capped) streamLimits() []limit {
	consumed := sync.OnceValue(func() jetstream.Stream {
		_, stream := c.as("consumes").eventStream()
		return stream
	})
	return []limit{
		count("a token's consumers", 256, func(n int) error {
			_, err := consumed().CreateConsumer(c.ctx, jetstream.ConsumerConfig{Durable: fmt.Sprint("c", n)})
			return refusedByNATS(err)
		}),
		most("any NATS message", 8<<20, c.sendRaw),
	}
}

// linkLimits are those of docs/fleet.md that a link between two nodes keeps. It is one within this process.
func (c capped) linkLimits() []limit {
	wait, routes := nodelink.Method[nodelink.None, nodelink.None]{Name: "wait", Lasting: true}, nodelink.Routes{}
	wait.HandleStream(routes, func(ctx context.Context, _ nodelink.None, stream *nodelink.Stream) {
		_ = stream.Reply(nil, nil)
		<-ctx.Done()
	})
	leader, node := nodelink.Pipe()
	go node.Serve(c.t.Context(), routes)
	return []limit{count("calls under way on a node", 16_384, func(int) error {
		stream, err := wait.Open(c.ctx, leader, nodelink.None{})
		if err == nil {
			err = stream.Await(nil)
		}
		if err != nil {
			return cmp.Or(leader.Close(), err)
		}
		return nil
	})}
}

// workLimits are those of docs/work.md that a box reaches in seconds. The command line is under the same cap.
func (c capped) workLimits() []limit {
	const git = "git -c user.name=a -c user.email=a@a.test "
	applies := func(script string) func(int) error {
		return func(n int) error {
			dir := c.t.TempDir()
			begin := exec.Command("sh", "-ec", "git init -q; echo a > a; git add a; "+git+"commit -qm first")
			begin.Dir = dir
			want.NoError(c.t, begin.Run())
			box := decode[protocol.Box](c.t, c.must("up", "--json", "--copy", dir, fmt.Sprint("work", n))).ID
			defer c.must("rm", "--force", "--purge", box)
			c.must("exec", box, "--", "sh", "-ec", fmt.Sprintf(script, n))
			got := outcomeOf(c.wrapped(underCap(), "--json", "apply", box))
			if got.status != 0 {
				return refusalIn(strings.NewReader(got.stderr))
			} else if strings.Contains(got.stdout, "only the newest 10000") {
				return reached("only the newest are listed")
			}
			return nil
		}
	}
	return []limit{
		most("new tags", 100, applies(`echo b > a; seq %d | sed 's,.*,create refs/tags/t& HEAD,' | git update-ref --stdin`)),
		most("commits that are listed", 10_000, applies(`seq %d | sed 's,.*,commit refs/heads/b\ncommitter a <a@a.test> & +0000\ndata 0,' | git fast-import --quiet`)),
		most("an ignore file", 64<<20, applies(`yes "#$(seq -s , 100)" | head -c %d > .gitignore`)),
	}
}
