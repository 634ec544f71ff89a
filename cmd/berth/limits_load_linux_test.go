package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func (c capped) dialNATS() (*nats.Conn, error) {
	conn, err := nats.Connect(c.status.NATSURL, nats.Token(c.token), nats.NoReconnect(), nats.Timeout(patience))
	if err == nil {
		c.t.Cleanup(conn.Close)
	}
	return conn, err
}

// refusedByNATS gives a code to NATS's own word that a limit is reached.
func refusedByNATS(err error) error {
	if err != nil && regexp.MustCompile(`(?i)maximum|authorization violation`).MatchString(err.Error()) {
		return protocol.Errorf(protocol.CodeLimitReached, "use fewer", "%v", err)
	}
	return err
}

func (c capped) askNATS(conn *nats.Conn, subject string, body []byte) error {
	reply, err := conn.RequestWithContext(c.ctx, subject, body)
	if err == nil && reply.Header.Get("Nats-Service-Error") != "" {
		return refusalIn(bytes.NewReader(reply.Data))
	}
	return err
}

// natsLimits are those of docs/nats.md.
func (c capped) natsLimits() []limit {
	conn, err := c.dialNATS()
	want.NoError(c.t, err)
	request := func(subject string, body func(n int) []byte) func(int) error {
		return func(n int) error { return c.askNATS(conn, subject, body(n)) }
	}
	member := c.as("connects")
	subscribing, err := c.as("subscribes").dialNATS()
	want.NoError(c.t, err)
	return []limit{
		count("a token's connections", 1024, func(int) error {
			_, err := member.dialNATS()
			return refusedByNATS(err)
		}),
		count("a connection's subscriptions", 1024, func(n int) error {
			_, err := subscribing.SubscribeSync(fmt.Sprint("a.", n))
			return refusedByNATS(cmp.Or(err, subscribing.Flush(), subscribing.LastError()))
		}),
		most("a request over NATS", 4<<20, request("berth.api.box.list", func(n int) []byte { return padded(n, "{}") })),
		most("an event's data over NATS", 32<<10, request("berth.publish.a", func(n int) []byte { return []byte(`"` + letters(n-2) + `"`) })),
	}
}

// holds makes a try that leaves a request under way until the test ends, once the server has begun its answer or asked for its body.
func (c capped) holds(request string) func(int) error {
	return func(int) error {
		conn, err := net.Dial("tcp", strings.TrimPrefix(c.status.URL, "http://"))
		if err != nil {
			return err
		}
		c.t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintf(conn, "%s\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", request, c.token)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // it ends with the connection
		if err == nil && response.StatusCode > http.StatusOK {
			return refusalIn(response.Body)
		}
		return err
	}
}

// flood is floodWith for an operation, whose requests are all to be refused for what they say.
func (c capped) flood(size int, op, before, item, after string) func(int) error {
	return floodWith(func(body []byte) error {
		_, err := c.send(http.MethodPost, "/v1/"+op, http.Header{"Expect": {"100-continue"}}, body)
		return cmp.Or(err, errors.New("one was carried out"))
	}, size, before, item, after)
}

// floodWith makes a try of many requests at once, each filled to its size with what costs most to decode.
func floodWith(send func(body []byte) error, size int, before, item, after string) func(int) error {
	return func(n int) error {
		body := []byte(before + strings.Repeat(item+",", (size-len(before+item+after))/len(item+",")) + item + after)
		if n > size {
			body = padded(n, string(body))
		}
		failures := make([]error, 200)
		var sending sync.WaitGroup
		for i := range failures {
			sending.Go(func() { failures[i] = send(body) })
		}
		sending.Wait()
		for _, err := range failures {
			if err != nil && protocol.CodeOf(err) == "" || n > 4<<20 {
				return err
			}
		}
		return nil // each has had a clear answer
	}
}

// loadLimits are those that take the most memory to reach.
func (c capped) loadLimits() []limit {
	return []limit{
		most("a flood of empty steps", 4<<20, c.flood(4<<20, "workflow.add", `{"steps":[`, "{}", "]}")),
		{name: "a flood of small requests", last: 64 << 10, past: 4<<20 + 1, try: c.flood(64<<10, "workflow.add", `{"steps":[`, "{}", "]}")},
		most("a flood of null steps", 4<<20, c.flood(4<<20, "workflow.add", `{"steps":[`, "null", "]}")),
		most("a flood of empty inputs", 4<<20, c.flood(4<<20, "run.start", `{"name":"w","inputs":{"a":[`, "{}", "]}}")),
		most("a flood of data", 4<<20, c.flood(4<<20, "event.publish", `{"type":"a","data":[`, `"`+letters(1000)+`"`, "]}")),
		count("a box's watches", 16, c.holds("GET /v1/file.watch?path=.&box="+c.box(object{})+" HTTP/1.1")),
		count("a box's transfers", 64, c.holds("PUT "+protocol.RouteFile+"?path=a&box="+c.box(object{})+" HTTP/1.1\r\nContent-Length: 1\r\nExpect: 100-continue")),
		count("a token's feeds", 64, c.as("follows").holds("GET "+protocol.RouteEvents+"?after=end&type=never HTTP/1.1")),
		count("a token's requests under way", 1024, c.as("waits").holds("POST /v1/box.list HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue")),
	}
}
