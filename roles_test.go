package berth_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/unixsock"
	"github.com/berthworks/berth/internal/want"
)

func (n *node) enrol(name string, role events.Role) string {
	n.t.Helper()
	token, err := n.CreateToken(n.ctx, protocol.TokenRequest{Name: name, Role: role})
	want.NoError(n.t, err)
	return token.Token
}

// with returns the node as the bearer of a token sees it.
func (n *node) with(token string) *node {
	other := *n
	var err error
	other.Client, err = client.New(client.Options{URL: n.server.URL(), Token: token})
	want.NoError(n.t, err)
	n.t.Cleanup(other.Close)
	return &other
}

func (n *node) events(r protocol.EventsRequest) (all []protocol.Event) {
	n.t.Helper()
	for event, err := range n.Events(n.ctx, r) {
		want.NoError(n.t, err)
		all = append(all, event)
	}
	return all
}

// The callers, by the letters that stand for them in rights. The guest has the default share of the owner's boxes.
// D stands for a device, whose routes take none of their tokens.
var callers = []caller{
	{"A", "boss", events.RoleAdmin}, {"O", "owner", events.RoleMember}, {"G", "guest", events.RoleMember}, {"S", "stranger", events.RoleMember},
	{"P", "hook", events.RolePublisher}, {"U", "review", events.RoleAuditor}, {"V", "plugin", events.RoleProvider}, {"-", "revoked", events.RoleAdmin},
}

type caller struct {
	letter, name string
	role         events.Role
}

type right struct{ op, request, allowed string }

// rights is written out by hand, and not taken from the table that it checks. Its order lets each request succeed.
var rights = slices.Concat([]right{
	{"server.status", ``, "AOGSPU"},
	{"server.check", ``, "A"},
	{"console.ticket", ``, "AOGSPU"},
	{"box.boot", `{"name":"new"}`, "AOGS"},
	{"box.boot", `{"mounts":[{"at":"/host","host":"/usr","readOnly":true}]}`, "A"},
	{"box.boot", `{"from":"snap"}`, "AO"},
	{"image.list", ``, "A"},
	{"image.remove", `{"image":"none"}`, "A"},
	{"image.pulls", ``, "AOGS"},
	{"box.list", ``, "AOGSU"},
	{"box.get", `{"box":"dev"}`, "AOGU"},
	{"box.get", `{"box":"dev","at":"2100-01-01T00:00:00Z"}`, "AOGU"},
	{"box.why", `{"box":"dev"}`, "AOGU"},
	{"box.attach", `{"box":"dev","holder":"h"}`, "AOG"},
	{"box.heartbeat", `{"box":"dev","holder":"h"}`, "AOG"},
	{"box.detach", `{"box":"dev","holder":"h"}`, "AOG"},
	{"box.pause", `{"box":"dev"}`, "AOG"},
	{"box.sleep", `{"box":"dev"}`, "AO"},
	{"box.resume", `{"box":"dev"}`, "AOG"},
	{"box.restart", `{"box":"dev"}`, "AO"},
	{"box.extend", `{"box":"dev","byMs":1000}`, "AO"},
	{"box.deadline", `{"box":"dev","afterMs":-1}`, "AO"},
	{"box.usage", `{"box":"dev"}`, "AOGU"},
	{"box.shape", `{"box":"dev","forget":true}`, "AO"},
	{"box.fork", `{"box":"dev"}`, "AO"},
	{"box.undelete", `{"box":"old"}`, "AO"},
	{"box.applied", `{"box":"dev"}`, "AOG"},
	{"box.share", `{"box":"old","principal":"guest","revoke":true}`, "AO"},
	{"box.collect", ``, "A"},
	{"box.adopt", `{"box":"dev"}`, "A"},
	{"snapshot.take", `{"box":"dev"}`, "AO"},
	{"snapshot.list", ``, "AOGSU"},
	{"snapshot.drop", `{"snapshot":"snap"}`, "AO"},
	{"spec.get", `{"id":"@a/b"}`, "O"},
	{"spec.get", `{"id":"@a/b/owner"}`, ""},
	{"spec.get", `{"id":"@a/all"}`, "AOGSU"},
	{"spec.add", `{"frontMatter":{"id":"@a/b","provider":"local"}}`, "AOGS"},
	{"secret.set", `{"name":"KEY","value":"v"}`, "AOGS"},
	{"secret.list", ``, "AOGSU"},
	{"secret.remove", `{"name":"KEY"}`, "AOGS"},
	{"box.boot", `{"secrets":["OWNERS"]}`, "O"},
	{"secret.remove", `{"name":"OWNERS","owner":"owner"}`, "AO"},
	{"exec.run", `{"box":"dev","args":["true"]}`, "AOG"},
	{"exec.start", `{"box":"dev","args":["true"]}`, "AOG"},
	{"exec.get", `{"exec":"EXEC"}`, "AOGU"},
	{"exec.list", `{"box":"dev"}`, "AOGU"},
	{"exec.cancel", `{"exec":"EXEC"}`, "AO"},
	{"file.stat", `{"box":"dev","path":"/"}`, "AOG"},
	{"file.list", `{"box":"dev","path":"/"}`, "AOG"},
	{"file.mkdir", `{"box":"dev","path":"made"}`, "AOG"},
	{"file.move", `{"box":"dev","path":"made","to":"moved"}`, "AOG"},
	{"file.remove", `{"box":"dev","path":"moved"}`, "AOG"},
	{"GET /v1/file.watch?box=dev&path=.", ``, "AOG"},
	{"mcp.issue", `{"box":"dev"}`, "AOG"},
	{"mcp.list", `{"box":"dev"}`, "AOGU"},
	{"mcp.revoke", `{"box":"dev"}`, "AOG"},
	{"egress.allow", `{"box":"dev","hosts":["a.test"]}`, "AO"},
	{"egress.backtest", `{"box":"dev"}`, "AOGU"},
	{"egress.backtest", `{}`, "AOGSU"},
	{"egress.deny", `{"box":"dev","hosts":["a.test"]}`, "AO"},
	{"egress.list", `{"box":"dev"}`, "AOGU"},
	{"egress.log", `{"box":"dev"}`, "AOGU"},
	{"egress.remove", `{"box":"dev","hosts":["a.test"]}`, "AO"},
	{"egress.replace", `{"box":"dev","allow":["a.test"]}`, "AO"},
	{"egress.sets", `{}`, "AOGSU"},
	{"port.expose", `{"box":"dev","port":80}`, "AO"},
	{"port.list", `{"box":"dev"}`, "AOGU"},
	{"port.close", `{"box":"dev","port":80}`, "AO"},
	{"terminal.open", `{"box":"dev","name":"t","record":true}`, "AOG"},
	{"terminal.list", `{"box":"dev"}`, "AOGU"},
	{"GET /v1/terminal.recording?box=dev&terminal=t", ``, "AOG"},
	{"GET /v1/terminal.stream?box=dev&terminal=t", ``, "AOG"},
	{"device.pair", ``, "AOGS"},
	{"device.list", ``, "AOGSU"},
	{"sync.start", `{"device":"MACHINE","box":"dev","localDir":"FOLDER"}`, "O"},
	{"sync.status", `{"box":"dev"}`, "AOGU"},
	{"sync.flush", `{"box":"dev"}`, "O"},
	{"sync.resolve", `{"box":"dev","choice":"refill"}`, "O"},
	{"sync.pause", `{"box":"dev"}`, "O"},
	{"sync.resume", `{"box":"dev"}`, "O"},
	{"sync.hold", `{"box":"dev","transfer":"t"}`, "O"},
	{"sync.stop", `{"box":"dev"}`, "AO"},
	{"device.command", `{"id":"MACHINE","command":"dev-restart"}`, "O"},
	{"device.revoke", `{"device":"MACHINE"}`, "AO"},
	{"POST /v1/device.enrol", `{}`, "D"},
	{"GET /v1/device.link", ``, "D"},
	{"workflow.add", `{"name":"w","steps":[{"id":"a","sleepMs":1}]}`, "AOGS"},
	{"workflow.list", ``, "AOGSU"},
	{"run.start", `{"name":"w"}`, "AOGS"},
	{"workflow.remove", `{"name":"w"}`, "AOGS"},
	{"run.get", `{"run":"FLOW"}`, "AOU"},
	{"run.list", ``, "AOGSU"},
	{"GET /v1/artifact?run=FLOW&name=kept", ``, "AOU"},
	{"run.signal", `{"run":"FLOW","name":"early"}`, "AO"},
	{"run.cancel", `{"run":"FLOW"}`, "AO"},
	{"run.retry", `{"run":"FLOW"}`, "AO"},
	{"task.poll", `{"names":["t"],"max":1}`, "AOGS"},
	{"event.publish", `{"type":"manual"}`, "AOGSP"},
	{"event.publish", `{"type":"manual","box":"dev"}`, "AOGP"},
	{"event.list", ``, "AOGSPU"},
	{"event.list", `{"box":"dev"}`, "AOGU"},
	{"log.replay", ``, "AU"},
	{"node.invite", `{"role":"worker"}`, "A"},
	{"node.list", ``, "AOGSU"},
	{"provider.list", ``, "AOGSU"},
	{"node.drain", `{"node":"main","cancel":true}`, "A"},
	{"node.remove", `{"node":"main"}`, "A"}, // which gets as far as refusing to remove the leader
	{"token.create", `{"name":"new","role":"admin"}`, "A"},
	{"token.list", ``, "AU"},
	{"token.revoke", `{"name":"new"}`, "A"},
	{"retention.get", ``, "AOGSU"},
	{"retention.set", `{"class":"output","days":1}`, "A"},
	{"retention.erase", `{"classes":["output"]}`, "A"},
	{"GET /v1/exec.stream?exec=EXEC", ``, "AO"},
	{"PUT /v1/file?box=dev&path=f", `text`, "AOG"},
	{"GET /v1/file?box=dev&path=f", ``, "AOG"},
	{"PUT /v1/tree?box=dev&path=d", strings.Repeat("\x00", 1024), "AOG"},
	{"GET /v1/tree?box=dev&path=d", ``, "AOG"},
	{"PUT /v1/upload", strings.Repeat("\x00", 1024), "AOGS"},
	{"GET /v1/start?box=dev", ``, "AOG"},
	{"GET /v1/workspace?box=dev", ``, "AOG"},
	{"GET /v1/events", ``, "AOGSPU"},
	{"GET /v1/events?box=dev", ``, "AOGU"},
	{"POST /v1/events", `{"specversion":"1.0","id":"1","source":"/t","type":"manual"}`, "AOGSP"},
	{"POST /v1/events", `{"specversion":"1.0","id":"2","source":"/t","type":"manual","box":"dev"}`, "AOGP"},
	{"audit.key", ``, "AOGSPU"},
	{"audit.checkpoint", ``, "AOGSU"},
	{"GET /v1/audit", ``, "AU"},
	{"GET /v1/audit?box=dev", ``, "AOGU"},
	{"GET /v1/backup", ``, "A"},
	{"GET /metrics", ``, "AU"},
	{"GET /healthz", ``, "AOGSPUV-"},
	{"GET /readyz", ``, "AOGSPUV-"},
}, draftRights, environmentRights, []right{
	{"box.remove", `{"box":"dev","force":true}`, "AO"},
	{"server.stop", ``, "A"},
})

// door returns the code of a request's failure, or nothing for a success. It returns false for a route that it lacks.
type door func(op, request string) (code protocol.Code, offered bool)

var doors = map[string]func(n *node, token string) door{
	"http": func(n *node, token string) door { return httpDoor(n, &http.Transport{}, n.server.URL(), token) },
	"socket": func(n *node, token string) door {
		return httpDoor(n, &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return unixsock.Dial(ctx, home.Dir(n.config.Home).Path(home.Socket))
		}}, "http://berth", token)
	},
	"nats": natsDoor,
}

func natsDoor(n *node, token string) door {
	peer, bearer := n.dialNATS(token), n.with(token)
	return func(op, body string) (protocol.Code, bool) {
		subject := protocol.SubjectAPI + op
		if op == "POST /v1/events" {
			subject = protocol.SubjectPublish + "manual"
		} else if strings.Contains(op, " ") {
			return "", false
		}
		if _, err := bearer.Status(n.ctx); protocol.CodeOf(err) == protocol.CodeForbidden {
			// NATS itself turns a plug-in's request away, so no reply ever comes.
			want.NoError(n.t, peer.PublishRequest(subject, nats.NewInbox(), []byte(body)))
			want.Equal(n.t, errors.Is(arrival(n, peer.complaints), nats.ErrPermissionViolation), true)
			return protocol.CodeForbidden, true
		} else if err != nil {
			<-peer.closed
			_, refusal := nats.Connect(n.server.NATSURL(), nats.Token(token))
			want.Contains(n.t, fmt.Sprint(refusal), "Authorization Violation")
			return protocol.CodeOf(err), true
		}
		_, err := peer.ask(subject, body)
		return protocol.CodeOf(err), true
	}
}

func httpDoor(n *node, transport *http.Transport, base, token string) door {
	n.t.Cleanup(transport.CloseIdleConnections)
	return func(op, body string) (protocol.Code, bool) {
		method, path, isRoute := strings.Cut(op, " ")
		if !isRoute {
			method, path = http.MethodPost, "/v1/"+op
		}
		request, err := http.NewRequestWithContext(n.ctx, method, base+path, strings.NewReader(body))
		want.NoError(n.t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		if strings.Contains(path, ".stream") {
			maps.Copy(request.Header, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="}})
		}
		response, err := transport.RoundTrip(request)
		want.NoError(n.t, err)
		defer response.Body.Close()
		if response.StatusCode <= http.StatusOK {
			if method == http.MethodGet && response.StatusCode == http.StatusOK && !strings.HasPrefix(path, protocol.RouteEvents) && !strings.HasPrefix(path, protocol.RouteFileWatch) {
				_, err = io.Copy(io.Discard, response.Body)
				want.NoError(n.t, err)
			}
			return "", true
		}
		var failure protocol.ErrorBody
		want.NoError(n.t, json.NewDecoder(response.Body).Decode(&failure))
		return failure.Error.Code, true
	}
}

// furnish gives the owner a box, one that has ended, a snapshot, a manifest and a finished command, whose id it returns.
func furnish(owner *node) string {
	t := owner.t
	for _, name := range []string{"dev", "old"} {
		owner.sh(owner.boot(protocol.BootRequest{Name: name, Holder: "stays"}).ID, "touch work")
		_, err := owner.Share(owner.ctx, protocol.ShareRequest{Box: name, Principal: "guest"})
		want.NoError(t, err)
	}
	_, err := owner.Remove(owner.ctx, protocol.RemoveRequest{Box: "old", Force: true})
	want.NoError(t, err)
	owner.bootForEnvironments()
	_, err = owner.Share(owner.ctx, protocol.ShareRequest{Box: "dev-image", Principal: "guest"})
	want.NoError(t, err)
	_, err = owner.Snapshot(owner.ctx, protocol.SnapshotRequest{Box: "dev", Name: "snap"})
	want.NoError(t, err)
	_, err = owner.AddSpec(owner.ctx, protocol.AddSpecRequest{FrontMatter: []byte(`{"id":"@a/b","provider":"local"}`)})
	want.NoError(t, err)
	_, err = owner.SetSecret(owner.ctx, protocol.SecretRequest{Name: "OWNERS", Value: "v"})
	want.NoError(t, err)
	owner.begin("talk", "dev")
	exec, err := owner.StartExec(owner.ctx, shell("dev", "echo private"))
	want.NoError(t, err)
	_, err = owner.StreamExec(owner.ctx, exec.ID, client.Stdio{Stdout: io.Discard, Stderr: io.Discard})
	want.NoError(t, err)
	return exec.ID
}

// waitingRun returns one that has kept an artifact.
func (n *node) waitingRun() string {
	return n.awaitRun(n.startRun(`"boxes":{"b":{"use":"dev"}},"steps":[{"id":"a","copy":{"from":"b:/etc/hostname","to":"artifact:kept"}},
		{"id":"b","wait":{"signal":"never"}},{"id":"c","wait":{"signal":"early"}}]`), is(events.RunWaiting)).ID
}

func TestEveryOperationUnderEveryRoleAtEveryDoor(t *testing.T) {
	// The last two can change nothing, and so share a server.
	groups := append(slices.Collect(slices.Chunk(callers[:len(callers)-2], 1)), callers[len(callers)-2:])
	for doorName, open := range doors {
		for _, group := range groups {
			t.Run(doorName+"/"+group[0].name, func(t *testing.T) {
				t.Parallel()
				n, tokens := startNode(t, berth.Config{}), map[string]string{}
				for _, each := range callers {
					tokens[each.name] = n.enrol(each.name, each.role)
				}
				exec, calls := furnish(n.with(tokens["owner"])), map[caller]door{}
				for _, each := range group {
					calls[each] = open(n, tokens[each.name])
				}
				m := n.with(tokens["owner"]).startMachine("laptop")
				m.sync("dev")
				named := strings.NewReplacer("EXEC", exec, "MACHINE", m.ID, "FOLDER", m.folder, "FLOW", m.waitingRun())
				_, err := n.AddSpec(n.ctx, protocol.AddSpecRequest{FrontMatter: []byte(`{"id":"@a/all","provider":"local"}`)})
				want.NoError(t, err)
				_, err = n.RevokeToken(n.ctx, "revoked")
				want.NoError(t, err)
				for each, call := range calls {
					n.tryRights(each, call, named)
				}
			})
		}
	}
}

func (n *node) tryRights(caller caller, call door, named *strings.Replacer) {
	t := n.t
	denials := []protocol.Code{
		protocol.CodeForbidden, protocol.CodeBoxNotFound, protocol.CodeExecNotFound, protocol.CodeSnapshotNotFound, protocol.CodeRefUnresolvable,
		protocol.CodeSecretNotFound, protocol.CodeConversationNotFound, protocol.CodeDeviceNotFound, protocol.CodeNotPaired, protocol.CodeRunNotFound,
	}
	for _, row := range rights {
		before := len(n.events(protocol.EventsRequest{Actor: caller.name}))
		code, offered := call(named.Replace(row.op), named.Replace(row.request))
		switch allowed := strings.Contains(row.allowed, caller.letter); {
		case !offered || allowed && (code == "" || code == protocol.CodeNodeInUse) || row.allowed == "D" && code == protocol.CodeUnauthenticated:
		case allowed:
			t.Errorf("%s: %s %.60q was refused with %s", caller.name, row.op, row.request, code)
		case caller.name == "revoked" && code != protocol.CodeUnauthenticated, caller.name != "revoked" && !slices.Contains(denials, code):
			t.Errorf("%s: %s %.60q got %q, and no denial", caller.name, row.op, row.request, code)
		case caller.name == "stranger" && code == protocol.CodeForbidden && strings.Contains(row.op+row.request, "dev") && row.allowed != "A":
			t.Errorf("%s: %s %.60q gave away that the box exists", caller.name, row.op, row.request)
		case len(n.events(protocol.EventsRequest{Actor: caller.name})) != before:
			t.Errorf("%s: %s %.60q was refused, and stored an event", caller.name, row.op, row.request)
		}
	}
}

func TestNoOperationIsLeftOutOfTheRights(t *testing.T) {
	var document struct{ Paths map[string]map[string]any }
	_, described := startNode(t, berth.Config{}).request(http.MethodGet, "/openapi.json", "", nil)
	want.NoError(t, json.Unmarshal(described, &document))
	tried := map[string]bool{}
	for _, row := range rights {
		route, _, _ := strings.Cut(row.op, "?")
		tried[route], tried["POST /v1/"+route] = true, true
	}
	for path, methods := range document.Paths {
		for method := range methods {
			if route := strings.ToUpper(method) + " " + path; !tried[route] {
				t.Errorf("rights lacks %s", route)
			}
		}
	}
}
