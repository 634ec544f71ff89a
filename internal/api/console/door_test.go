package console_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

type visitor struct {
	*testnode.Node
	t *testing.T
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask takes headers as names and values in turn.
func (v visitor) ask(method, path, body string, headers ...string) answer {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.Ctx, method, v.Server.URL()+path, strings.NewReader(body))
	want.NoError(v.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = cmp.Or(request.Header.Get("Host"), request.Host), true
	response, err := http.DefaultClient.Do(request)
	want.NoError(v.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	want.NoError(v.t, err)
	return answer{response.StatusCode, response.Header, string(content)}
}

func (v visitor) as(token string) *client.Client {
	c, err := client.New(client.Options{URL: v.Server.URL(), Token: token})
	want.NoError(v.t, err)
	v.t.Cleanup(c.Close)
	return c
}

func (v visitor) ticket(c *client.Client) string {
	v.t.Helper()
	ticket, err := c.ConsoleTicket(v.Ctx)
	want.NoError(v.t, err)
	return strings.TrimPrefix(ticket.URL, v.Server.URL()+"/console/#ticket=")
}

func (v visitor) redeem(ticket string) string {
	v.t.Helper()
	var session struct{ Token string }
	want.NoError(v.t, json.Unmarshal([]byte(v.ask("POST", "/console/session", ticket).body), &session))
	return session.Token
}

func (v visitor) admits(token string) bool {
	return v.ask("POST", "/v1/server.status", "", "Authorization", "Bearer "+token).status == http.StatusOK
}

func TestTheDoor(t *testing.T) {
	n := testnode.Start(t, berth.Config{})
	for name, test := range map[string]func(visitor){
		"pages": testPages, "hosts and origins": testHostsAndOrigins, "sessions": testSessions, "limits": testLimits, "reading backward": testReadingBackward,
		"a cut connection": testCutConnection,
	} {
		t.Run(name, func(t *testing.T) { test(visitor{n, t}) })
	}
}

func testPages(v visitor) {
	page := v.ask("GET", "/console", "")
	want.Contains(v.t, page.body, "<title>berth</title>")
	for _, rule := range []string{"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
		want.Contains(v.t, page.header.Get("Content-Security-Policy"), rule)
	}
	want.Equal(v.t, v.ask("GET", "/console/", "", "If-None-Match", page.header.Get("ETag")).status, http.StatusNotModified)
	for _, path := range []string{"/console/absent.js", "/console/%2e%2e%2fdoor.go", "/console/session"} {
		want.Contains(v.t, v.ask("GET", path, "").body, string(protocol.CodeUnknownRoute))
	}
}

func testHostsAndOrigins(v visitor) {
	for host, status := range map[string]int{"localhost:9": 200, "[::1]:9": 200, "rebound.test": 403, "localhost.test:9": 403, "other.localhost": 403} {
		want.Equal(v.t, v.ask("GET", "/console/", "", "Host", host).status, status)
	}
	ticket := v.ticket(v.Client)
	for _, origin := range []string{"http://127.0.0.1:9", "http://80-abc.localhost", "null"} {
		want.Equal(v.t, v.ask("POST", "/console/session", ticket, "Origin", origin).status, http.StatusForbidden)
	}
	want.Equal(v.t, v.ask("POST", "/console/session", ticket, "Origin", v.Server.URL()).status, http.StatusOK)
}

func testSessions(v visitor) {
	token := v.Token("ana", events.RoleMember)
	ticket, unused := v.ticket(v.as(token)), v.ticket(v.as(token))
	want.Equal(v.t, v.admits(ticket), false)
	session := v.redeem(ticket)
	want.Equal(v.t, v.redeem(ticket), "")
	want.Equal(v.t, v.redeem(token), "")
	status, err := v.as(session).Status(v.Ctx)
	want.NoError(v.t, err)
	want.Equal(v.t, status.Actor+" "+string(status.Role), "ana member")
	_, err = v.as(session).ConsoleTicket(v.Ctx)
	want.Code(v.t, err, protocol.CodeForbidden)

	v.ask("DELETE", "/console/session", "", "Authorization", "Bearer "+token)
	want.Equal(v.t, v.admits(token) && v.admits(session), true)
	_, err = v.RevokeToken(v.Ctx, "ana")
	want.NoError(v.t, err)
	want.Equal(v.t, v.admits(session), false)
	want.Equal(v.t, v.redeem(unused), "")
}

// A browser would use the connection again, for whoever signs in next.
func testCutConnection(v visitor) {
	session := "Bearer " + v.redeem(v.ticket(v.Client))
	conn, err := new(net.Dialer).DialContext(v.Ctx, "tcp", strings.TrimPrefix(v.Server.URL(), "http://"))
	want.NoError(v.t, err)
	defer conn.Close()
	answers := bufio.NewReader(conn)
	get := func(path string) (*http.Response, error) {
		_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\n\r\n", path, session)
		return http.ReadResponse(answers, nil)
	}
	feed, err := get("/v1/events")
	want.NoError(v.t, err)
	want.Equal(v.t, feed.StatusCode, http.StatusOK)
	v.ask("DELETE", "/console/session", "", "Authorization", session)
	_ = feed.Body.Close() // reads it to its end
	if next, err := get("/console/"); err == nil {
		_ = next.Body.Close()
		v.t.Fatal("the connection took another request")
	}
}

func testLimits(v visitor) {
	want.Equal(v.t, v.ask("POST", "/console/session", strings.Repeat("a", 257)).status, http.StatusBadRequest)
	c := v.as(v.Token("many", events.RoleAuditor))
	var tickets, sessions []string
	for range 17 {
		tickets = append(tickets, v.ticket(c))
	}
	want.Equal(v.t, v.redeem(tickets[0]), "")
	for _, ticket := range append(tickets[1:], "") {
		if ticket == "" {
			ticket = v.ticket(c)
		}
		sessions = append(sessions, v.redeem(ticket))
	}
	want.Equal(v.t, []bool{v.admits(sessions[0]), v.admits(sessions[1]), v.admits(sessions[16])}, []bool{false, true, true})
}

func testReadingBackward(v visitor) {
	hook := v.as(v.Token("hook", events.RolePublisher))
	var own []uint64
	for _, c := range []*client.Client{hook, v.Client, hook, v.Client, hook, v.Client, v.Client, v.Client} {
		published, err := c.Publish(v.Ctx, protocol.PublishRequest{Type: "tick"})
		if want.NoError(v.t, err); c == hook {
			own = append([]uint64{published.Position}, own...)
		}
	}
	var read []uint64
	for event, err := range hook.Events(v.Ctx, protocol.EventsRequest{Newest: true, Type: "tick", Limit: 2}) {
		want.NoError(v.t, err)
		read = append(read, event.Position)
	}
	want.Equal(v.t, read, own)
	session := "Bearer " + v.redeem(v.ticket(hook))
	want.Equal(v.t, strings.Count(v.ask("POST", "/v1/event.list", `{"newest":true,"limit":2}`, "Authorization", session).body, `"type":"tick"`), 2)
	for _, mixed := range []string{`{"newest":true,"wait":true}`, `{"before":3}`} {
		want.Equal(v.t, v.ask("POST", "/v1/event.list", mixed, "Authorization", session).status, http.StatusBadRequest)
	}
}
