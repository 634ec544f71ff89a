package berth_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

func TestTheNATSDoorKeepsItsPortAndWantsAToken(t *testing.T) {
	n := startNode(t, berth.Config{})
	url := n.server.NATSURL()
	_, err := berth.Start(n.ctx, berth.Config{Home: t.TempDir(), NATSListen: strings.TrimPrefix(url, "nats://")})
	want.Code(t, err, protocol.CodeListenFailed)
	n.restart()
	want.Equal(t, n.server.NATSURL(), url)

	for _, option := range []nats.Option{nats.Name("nobody"), nats.Token("berth_wrong"), nats.UserInfo("admin-YWRtaW4", "")} {
		_, err := nats.Connect(url, option)
		want.Contains(t, fmt.Sprint(err), "Authorization Violation")
	}
	conn, err := nats.Connect(strings.Replace(url, "//", "//"+n.natsToken("ana", events.RoleMember)+"@", 1))
	want.NoError(t, err)
	defer conn.Close()
	reply, err := conn.RequestWithContext(n.ctx, "berth.api.server.status", nil)
	want.NoError(t, err)
	want.Contains(t, string(reply.Data), `"actor":"ana"`)
	want.Contains(t, string(reply.Data), `"natsUrl":"`+url+`"`)

	reply, err = conn.RequestWithContext(n.ctx, "$SRV.INFO.berth", nil)
	want.NoError(t, err)
	var info micro.Info
	want.NoError(t, json.Unmarshal(reply.Data, &info))
	want.Equal(t, []any{info.Type, len(info.Endpoints), info.Endpoints[0].Subject}, []any{micro.InfoResponseType, len(service.Table()) + 1, "berth.api.box.boot"})
}

func TestABoxIsDrivenOverNATS(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{})
	ana := n.dialNATS(n.natsToken("ana", events.RoleMember))
	first, err := ana.ask("berth.api.box.boot", `{"name":"dev"}`, "idempotency-key", "k")
	want.NoError(t, err)
	again, err := ana.ask("berth.api.box.boot", `{"name":"dev"}`, protocol.HeaderRequestKey, "k")
	want.NoError(t, err)
	var box, same protocol.Box
	want.NoError(t, json.Unmarshal(first, &box))
	want.NoError(t, json.Unmarshal(again, &same))
	want.Equal(t, same.ID, box.ID)

	answer, err := ana.ask("berth.api.exec.run", `{"box":"dev","args":["echo","a private word"]}`)
	want.NoError(t, err)
	var exec protocol.Exec
	want.NoError(t, json.Unmarshal(answer, &exec))
	want.Equal(t, string(exec.Stdout.Data), "a private word\n")

	stream := ana.streamThrough(ana.publish("done", "", "box", "dev").Position)
	want.Equal(t, stream[len(stream)-1].Box, box.ID)
	want.Contains(t, fmt.Sprint(stream), "exec.requested")
	n.restart()
	blocks, _ := filepath.Glob(filepath.Join(n.config.Home, home.NATS, "*/*/streams/*/msgs/*.blk"))
	want.Equal(t, len(blocks), 1)
	stored, err := os.ReadFile(blocks[0])
	want.NoError(t, err)
	want.Contains(t, string(stored), "exec.requested")
	want.Equal(t, strings.Contains(string(stored), "private word"), false)
}

func TestBadNATSMessagesGetACodeAndChangeNothing(t *testing.T) {
	n := startNode(t, berth.Config{})
	ana, auditor := n.dialNATS(n.natsToken("ana", events.RoleMember)), n.dialNATS(n.natsToken("eve", events.RoleAuditor))
	ana.publish("built", "1", nats.MsgIdHdr, "taken")
	before := n.lastPosition()
	const event = `{"specversion":"1.0","id":"1","source":"ci","type":"built"`
	for _, bad := range []struct {
		code          protocol.Code
		subject, body string
		header        []string
	}{
		{protocol.CodeUnknownRoute, "berth.api.box.fly", "{}", nil},
		{protocol.CodeInvalidRequest, "berth.api.box.boot", "{", nil},
		{protocol.CodeInvalidRequest, "berth.api.box.boot", `{"colour":"x"}`, nil},
		{protocol.CodeRequestTooLarge, "berth.api.box.boot", strings.Repeat(" ", protocol.MaxRequestSize+1), nil},
		{protocol.CodeForbidden, "berth.api.server.stop", "", nil},
		{protocol.CodeInvalidRequest, "berth.publish.built", "not json", nil},
		{protocol.CodeRequestTooLarge, "berth.publish.built", `"` + strings.Repeat("x", 40<<10) + `"`, nil},
		{protocol.CodeRequestTooLarge, "berth.publish.built", strings.Repeat(" ", 5<<20), nil},
		{protocol.CodeInvalidRequest, "berth.publish.box.removed", "{}", nil},
		{protocol.CodeInvalidRequest, "berth.publish.a.*", "{}", nil},
		{protocol.CodeInvalidRequest, "berth.publish.other", event + "}", nil},
		{protocol.CodeInvalidRequest, "berth.publish.built", event + `,"actor":"admin"}`, nil},
		{protocol.CodeInvalidRequest, "berth.publish.built", "{}", []string{nats.MsgIdHdr, "\xff"}},
		{protocol.CodeInvalidRequest, "berth.publish.built", "{}", []string{nats.ExpectedLastSeqHdr, "1"}},
		{protocol.CodeBoxNotFound, "berth.publish.built", event + `,"box":"none"}`, nil},
		{protocol.CodeEventIDReused, "berth.publish.built", "2", []string{nats.MsgIdHdr, "taken"}},
	} {
		_, err := ana.ask(bad.subject, bad.body, bad.header...)
		if protocol.CodeOf(err) != bad.code {
			t.Errorf("%s %.80q %q: got %v, and wanted %s", bad.subject, bad.body, bad.header, err, bad.code)
		}
	}
	_, err := auditor.ask("berth.publish.built", "{}")
	want.Code(t, err, protocol.CodeForbidden)
	_, err = auditor.js.Publish(n.ctx, "berth.publish.built", nil)
	want.Equal(t, err != nil, true)
	raw := n.dialRaw(n.token())
	raw("SUB reply 1\r\nPUB berth.api.nothing "+strings.Repeat("r", 4076)+" 0\r\n\r\nPING\r\n", "PONG")
	for _, header := range []string{"x", "NATS/1.0 1\r\n\r\n", "NATS/1.0\r\nNats-Msg-Id: 1"} {
		raw(fmt.Sprintf("HPUB berth.publish.built reply %d %d\r\n%s{}\r\n", len(header), len(header)+2, header), "headers cannot be read")
	}
	want.Equal(t, n.lastPosition(), before)
}

func TestOneEventIsStoredOnceHoweverItIsSent(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.natsToken("ci", events.RolePublisher)
	ci := n.dialNATS(token)
	const structured = `{"specversion":"1.0","id":"a b","source":"/ci","type":"com.example.built","time":"2001-01-01T00:00:00Z","data":{"ok":true}}`
	binary := []string{"ce-specversion", "1.0", "ce-id", "a%20b", "ce-source", "/ci", "ce-type", "com.example.built"}
	first := ci.publish("com.example.built", structured)
	repeat := protocol.Published{Position: first.Position, Duplicate: true}
	want.Equal(t, first.Duplicate, false)
	want.Equal(t, ci.publish("com.example.built", `{ "ok": true }`, binary...), repeat)

	post := func(body string, header ...string) (int, string) {
		request, err := http.NewRequestWithContext(n.ctx, http.MethodPost, n.server.URL()+protocol.RouteEvents, strings.NewReader(body))
		want.NoError(t, err)
		for header = append(header, "Authorization", "Bearer "+token); len(header) > 0; header = header[2:] {
			request.Header.Set(header[0], header[1])
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		want.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		want.NoError(t, err)
		return response.StatusCode, string(answer)
	}
	for body, header := range map[string][]string{structured: {"Content-Type", "application/cloudevents+json; charset=utf-8"}, `{"ok":true}`: binary} {
		_, answer := post(body, header...)
		want.Equal(t, answer, fmt.Sprintf(`{"position":%d,"duplicate":true}`+"\n", first.Position))
	}
	status, _ := post(`{"type":"built"}`)
	want.Equal(t, status, http.StatusBadRequest)

	for _, duplicate := range []bool{false, true} {
		ack, err := ci.js.Publish(n.ctx, "berth.publish.plain", []byte("[1]"), jetstream.WithMsgID("m"))
		want.NoError(t, err)
		want.Equal(t, protocol.Published{Position: ack.Sequence, Duplicate: ack.Duplicate}, protocol.Published{Position: first.Position + 1, Duplicate: duplicate})
	}
	_, err := os.Stat(filepath.Join(n.config.Home, home.NATS))
	want.Equal(t, os.IsNotExist(err), true) // since nobody has read a stream yet

	want.Equal(t, ci.streamThrough(first.Position+1), []received{
		{Type: "com.example.built", Actor: "ci", OriginID: "a b", OriginSource: "/ci", Position: first.Position, Data: []byte(`{"ok":true}`)},
		{Type: "plain", Actor: "ci", OriginID: "m", Position: first.Position + 1, Data: []byte(`[1]`)},
	})
}

func TestEventsThatWantNoAnswerAreStoredInOrder(t *testing.T) {
	n := startNode(t, berth.Config{})
	ci := n.dialNATS(n.natsToken("ci", events.RolePublisher))
	const count = 200
	for i := range count {
		want.NoError(t, ci.Publish("berth.publish.tick", fmt.Append(nil, i)))
	}
	stored := ci.streamThrough(ci.publish("tick", fmt.Sprint(count)).Position)
	want.Equal(t, len(stored), count+1)
	for i, event := range stored {
		want.Equal(t, string(event.Data), fmt.Sprint(i))
	}
}
