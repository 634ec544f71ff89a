package berth_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

func TestEachReadsOnlyWhatIsTheirs(t *testing.T) {
	n, as := startNode(t, berth.Config{}), map[string]*node{}
	for _, each := range callers {
		as[each.name] = n.with(n.enrol(each.name, each.role))
	}
	exec := furnish(as["owner"])
	as["guest"].sh("dev", "echo theirs")
	_, err := as["hook"].Publish(n.ctx, protocol.PublishRequest{Type: "hooked"})
	want.NoError(t, err)

	for name, wanted := range map[string]string{
		"boss": "dev old snap private theirs token.created hooked", "review": "dev old snap private theirs token.created hooked",
		"owner": "dev old snap private theirs", "guest": "dev old snap theirs", "stranger": "", "hook": "hooked",
	} {
		reader := as[name]
		boxes, _ := reader.Boxes(n.ctx, protocol.BoxListRequest{All: true})
		live, _ := reader.Boxes(n.ctx, protocol.BoxListRequest{})
		past, _ := reader.Boxes(n.ctx, protocol.BoxListRequest{At: n.events(protocol.EventsRequest{Type: "hooked"})[0].Time})
		snapshots, _ := reader.Snapshots(n.ctx)
		got, _ := reader.Exec(n.ctx, protocol.ExecQuery{Exec: exec})
		all := []any{boxes, live, past, snapshots, got, string(got.Stdout.Data), reader.events(protocol.EventsRequest{})}
		for listed := range reader.Execs(n.ctx, "dev") {
			all = append(all, listed)
		}
		read, err := json.Marshal(all)
		want.NoError(t, err)
		var found []string
		for _, mark := range []string{`"dev"`, `"old"`, `"snap"`, "private", "theirs", "token.created", "hooked"} {
			if bytes.Contains(read, []byte(mark)) {
				found = append(found, strings.Trim(mark, `"`))
			}
		}
		want.Equal(t, name+": "+strings.Join(found, " "), name+": "+wanted)
	}

	_, err = as["owner"].Share(n.ctx, protocol.ShareRequest{Box: "dev", Principal: "guest", Actions: []string{"logs"}})
	want.NoError(t, err)
	got, err := as["guest"].Exec(n.ctx, protocol.ExecQuery{Exec: exec})
	want.NoError(t, err)
	want.Equal(t, []any{got.Actor, got.Node, got.Args[2], string(got.Stdout.Data)}, []any{"owner", "main", "echo private", "private\n"})
}

func TestATokenIsGivenOnceAndStoredHashed(t *testing.T) {
	n := startNode(t, berth.Config{})
	keyed, request := client.WithRequestKey(n.ctx, "key"), protocol.TokenRequest{Name: "ci", Role: events.RoleMember}
	token, err := n.CreateToken(keyed, request)
	want.NoError(t, err)
	_, err = n.CreateToken(keyed, request)
	want.Code(t, err, protocol.CodeAlreadyIssued)
	_, err = n.CreateToken(n.ctx, request)
	want.Code(t, err, protocol.CodeNameInUse)

	n.restart()
	status, err := n.with(token.Token).Status(n.ctx)
	want.NoError(t, err)
	want.Equal(t, []any{status.Actor, status.Role, status.Home}, []any{"ci", events.RoleMember, ""})
	want.Equal(t, n.filesHolding(token.Token), []string(nil))
}

// follow opens the feed, and returns once the server has settled where it starts.
func (n *node) follow(token, query string, header ...string) *bufio.Scanner {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.ctx, http.MethodGet, n.server.URL()+protocol.RouteEvents+query, nil)
	want.NoError(n.t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	want.NoError(n.t, err)
	n.t.Cleanup(func() { _ = response.Body.Close() })
	want.Equal(n.t, response.Header.Get("Content-Type"), "text/event-stream")
	return bufio.NewScanner(response.Body)
}

// nextEvent also returns the id by which a client would resume.
func nextEvent(t *testing.T, feed *bufio.Scanner) (event protocol.Event, id string) {
	t.Helper()
	for feed.Scan() {
		if text, ok := strings.CutPrefix(feed.Text(), "id: "); ok {
			id = text
		} else if text, ok := strings.CutPrefix(feed.Text(), "data: "); ok {
			want.NoError(t, json.Unmarshal([]byte(text), &event))
			return event, id
		}
	}
	t.Fatalf("the feed ended: %v", feed.Err())
	return event, id
}

func TestTheFeedResumesAcrossARestartWithoutGapsOrRepeats(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.enrol("hook", events.RolePublisher)
	publish := func(as *node, i int) {
		_, err := as.Publish(n.ctx, protocol.PublishRequest{Type: "step", Data: []byte("[\r\n" + strconv.Itoa(i) + `, "\n\ndata: forged"]`)})
		want.NoError(t, err)
	}
	hook := n.with(token)
	publish(hook, 0)
	feed := n.follow(token, "?after=end")
	publish(n, -1)
	publish(hook, 1)
	publish(hook, 2)
	event, id := nextEvent(t, feed)
	want.Equal(t, string(event.Data), `[1,"\n\ndata: forged"]`)

	n.restart()
	publish(hook, 3)
	feed = n.follow(token, "?after=end", "Last-Event-ID", id)
	publish(hook, 4)
	for i := 2; i <= 4; i++ {
		event, _ = nextEvent(t, feed)
		want.Equal(t, string(event.Data[:2]), "["+strconv.Itoa(i))
	}
	for _, query := range []string{"?after=soon", "?tpye=step", "?since=1h"} {
		_, answer := n.request(http.MethodGet, protocol.RouteEvents+query, token, nil)
		wantFailure(t, answer, protocol.CodeInvalidRequest)
	}
}

func TestAFeedThatIsNotReadHoldsUpNobodyAndLosesNothing(t *testing.T) {
	const count = 600 // of 30 KB, which is more than a connection buffers
	n := startNode(t, berth.Config{})
	stalled, reading := n.follow(n.token(), "?type=big"), n.follow(n.token(), "?type=big")
	for range count {
		published, err := n.Publish(n.ctx, protocol.PublishRequest{Type: "big", Data: []byte(`"` + strings.Repeat("x", 30_000) + `"`)})
		want.NoError(t, err)
		event, _ := nextEvent(t, reading)
		want.Equal(t, event.Position, published.Position)
	}
	for i := range uint64(count) {
		event, _ := nextEvent(t, stalled)
		want.Equal(t, event.Revision, i+1)
	}
}

// signal says when the first byte has been written to it.
type signal struct {
	once    sync.Once
	written chan struct{}
}

func (s *signal) Write(p []byte) (int, error) {
	s.once.Do(func() { close(s.written) })
	return len(p), nil
}

func TestTheEndOfATokenCutsItsConnections(t *testing.T) {
	for _, end := range []string{"revoked", "expired"} {
		clock := &skippingClock{}
		n := startNode(t, berth.Config{}.WithClock(clock.now))
		token, err := n.CreateToken(n.ctx, protocol.TokenRequest{Name: "ci", Role: events.RoleMember, TTLMs: time.Hour.Milliseconds()})
		want.NoError(t, err)
		member := n.with(token.Token)
		member.boot(protocol.BootRequest{Name: "dev"})
		member.sh("dev", "head -c 50000000 /dev/zero > big")
		feed := n.follow(token.Token, "?after=end")
		download, err := member.ReadFile(n.ctx, protocol.PathRequest{Box: "dev", Path: "big"})
		want.NoError(t, err)
		defer download.Close()

		exec, err := member.StartExec(n.ctx, shell("dev", "echo started; sleep 600"))
		want.NoError(t, err)
		output, ended := &signal{written: make(chan struct{})}, make(chan error, 2)
		go func() {
			_, err := member.StreamExec(n.ctx, exec.ID, client.Stdio{Stdout: output, Stderr: output})
			ended <- err
		}()
		go func() {
			_, err := member.Run(n.ctx, shell("dev", "sleep 600"))
			ended <- err
		}()
		<-output.written
		for requested := 0; requested < 2; {
			if event, _ := nextEvent(t, feed); event.Type == "exec.requested" {
				requested++
			}
		}

		if end == "revoked" {
			_, err = n.RevokeToken(n.ctx, "ci")
		} else {
			clock.skip(time.Hour)
			_, err = n.Status(n.ctx)
		}
		want.NoError(t, err)
		want.Code(t, <-ended, protocol.CodeUnauthenticated)
		want.Code(t, <-ended, protocol.CodeUnauthenticated)
		for feed.Scan() {
		}
		_, err = io.Copy(io.Discard, download)
		want.Code(t, err, protocol.CodeTransferFailed)
		want.NoError(t, n.ctx.Err())
	}
}

func TestARequestThatNeverEndsIsCutWithItsToken(t *testing.T) {
	n := startNode(t, berth.Config{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.server.URL(), "http://"))
	want.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /v1/event.list HTTP/1.1\r\nHost: berth\r\nExpect: 100-continue\r\nContent-Length: 9\r\nAuthorization: Bearer "+n.enrol("slow", events.RoleMember)+"\r\n\r\n")
	want.NoError(t, err)
	answer := bufio.NewReader(conn)
	line, err := answer.ReadString('\n')
	want.NoError(t, err)
	want.Contains(t, line, "100 Continue")
	_, err = n.RevokeToken(n.ctx, "slow")
	want.NoError(t, err)
	want.NoError(t, conn.SetReadDeadline(time.Now().Add(30*time.Second))) // well before the body's own time-out
	_, err = io.ReadAll(answer)
	want.NoError(t, err)
}

func TestOneTokenCannotTakeAllTheRoom(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.enrol("greedy", events.RoleMember)
	greedy := n.with(token)
	greedy.boot(protocol.BootRequest{Name: "dev"})
	exec, err := greedy.StartExec(n.ctx, shell("dev", "sleep 600"))
	want.NoError(t, err)
	for range service.MaxFollowers {
		n.follow(token, "?after=end")
	}
	_, answer := n.request(http.MethodGet, protocol.RouteEvents, token, nil)
	wantFailure(t, answer, protocol.CodeLimitReached)

	const waits = service.MaxInFlight - service.MaxFollowers + 1
	statuses := make(chan int, waits)
	for range waits {
		go func() {
			status, _ := n.request(http.MethodPost, "/v1/exec.get", token, strings.NewReader(`{"wait":true,"exec":"`+exec.ID+`"}`))
			statuses <- status
		}()
	}
	want.Equal(t, <-statuses, http.StatusTooManyRequests)
	_, err = n.with(n.enrol("other", events.RolePublisher)).Publish(n.ctx, protocol.PublishRequest{Type: "manual"})
	want.NoError(t, err)
	_, err = n.CancelExec(n.ctx, protocol.CancelExecRequest{Exec: exec.ID, Abandon: true})
	want.NoError(t, err)
	for range waits - 1 {
		want.Equal(t, <-statuses, http.StatusOK)
	}
}

func TestAFeedFollowsSharesAsTheyChange(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.enrol("guest", events.RoleMember)
	guest, feed := n.with(token), n.follow(token, "?type=note")
	n.boot(protocol.BootRequest{Name: "dev"})
	for _, shared := range []bool{false, true, false} {
		_, err := n.Share(n.ctx, protocol.ShareRequest{Box: "dev", Principal: "guest", Revoke: !shared})
		want.NoError(t, err)
		_, err = n.Publish(n.ctx, protocol.PublishRequest{Type: "note", Box: "dev"})
		want.NoError(t, err)
		_, err = guest.Publish(n.ctx, protocol.PublishRequest{Type: "note"})
		want.NoError(t, err)
		event, _ := nextEvent(t, feed)
		if want.Equal(t, event.Box != "", shared); shared {
			nextEvent(t, feed)
		}
	}
}

func TestAnEventWithAnIDIsStoredOnce(t *testing.T) {
	n := startNode(t, berth.Config{})
	hook := n.with(n.enrol("hook", events.RolePublisher))
	event := protocol.PublishRequest{Type: "built", ID: "1", Source: "/ci", Data: []byte(`{ "a": "\u00e9<" }`)}
	first, err := hook.Publish(n.ctx, event)
	want.NoError(t, err)
	n.stop()
	want.NoError(t, home.Dir(n.config.Home).Remove(home.Projections))
	n.start()

	event.Data = []byte(`{"a":"é<"}`)
	again, err := hook.Publish(n.ctx, event)
	want.NoError(t, err)
	want.Equal(t, again, protocol.Published{Position: first.Position, Duplicate: true})
	_, err = n.Publish(n.ctx, event)
	want.NoError(t, err)
	event.Data = nil
	_, err = hook.Publish(n.ctx, event)
	want.Code(t, err, protocol.CodeEventIDReused)
	event.Source = "/other"
	_, err = hook.Publish(n.ctx, event)
	want.NoError(t, err)

	var stored []string
	for _, event := range n.events(protocol.EventsRequest{Type: "built"}) {
		stored = append(stored, event.Actor+" "+event.Origin.Source)
	}
	want.Equal(t, stored, []string{"hook /ci", "admin /ci", "hook /other"})
}

func TestMetricsCountWhatHappened(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{})
	_, err := n.Box(n.ctx, "nobody")
	want.Code(t, err, protocol.CodeBoxNotFound)
	status, err := n.Status(n.ctx)
	want.NoError(t, err)
	_, text := n.request(http.MethodGet, "/metrics", n.enrol("scraper", events.RoleAuditor), nil)
	for _, line := range []string{
		`berth_boxes{provider="local",state="running"} 1`, `berth_boxes{provider="local",state="paused"} 0`, "berth_healthy 1", "berth_low_disk 0",
		`berth_requests_total{code="box_not_found",op="box.get"} 1`, `berth_request_duration_seconds_count{op="box.boot"} 1`,
		"berth_log_position " + strconv.FormatUint(status.Position+1, 10),
	} {
		want.Contains(t, string(text), "\n"+line+"\n")
	}
}
