package mcpapi_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func (r rig) statusAt(path string, token protocol.MCPToken) int {
	status, _ := r.send("POST", path, ping, headers{"Authorization": "Bearer " + token.Token})
	return status
}

func testBoxToken(t *testing.T, r rig) {
	box, keyed := r.Box(protocol.BootRequest{}), client.WithRequestKey(r.Ctx, "once")
	token := must(r.IssueMCPToken(keyed, box.ID))
	_, err := r.IssueMCPToken(keyed, box.ID)
	want.Code(t, err, protocol.CodeAlreadyIssued)
	m := r.connect(token.Path, token.Token, "")
	want.Equal(t, strings.ReplaceAll(strings.Join(m.toolNames(), " "), "sandbox_", ""), "edit_file exec kill list_files list_ports output propose_environment read_file show why write_file")
	m.call("sandbox_exec", `{"command":"true"}`)
	m.call("sandbox_write_file", `{"path":"a","content":"b"}`)
	must(r.Run(r.Ctx, protocol.ExecRequest{Box: box.ID, Args: []string{"true"}}))

	other := must(r.Run(r.Ctx, protocol.ExecRequest{Box: "dev", Args: []string{"true"}}))
	m.refused(protocol.CodeExecNotFound, "sandbox_output", `{"exec":%q}`, other.ID)
	m.refused(protocol.CodeExecNotFound, "sandbox_kill", `{"exec":%q}`, other.ID)
	for _, path := range []string{"/mcp", "/mcp/boxes/dev", "/mcp/boxes/" + other.Box, "/v1/box.list"} {
		want.Equal(t, r.statusAt(path, token), 401)
	}
	status, _ := r.send("POST", "/v2/sandboxes", "{}", headers{"Authorization": "", "X-API-Key": token.Token})
	want.Equal(t, status, 401)

	var asked []string
	for event, err := range r.Events(r.Ctx, protocol.EventsRequest{Box: box.ID}) {
		want.NoError(t, err)
		want.Equal(t, strings.Contains(string(must(json.Marshal(event))), token.Token), false)
		if event.Through != "" || event.Type == "exec.requested" || event.Type == "mcp.token_issued" {
			asked = append(asked, strings.TrimSpace(event.Type+" "+event.Actor+" "+strings.ReplaceAll(event.Through, token.ID, "ID")))
		}
	}
	want.Equal(t, asked, []string{
		"mcp.token_issued admin", "exec.requested admin mcp/ID", "transfer.started admin mcp/ID", "transfer.finished admin mcp/ID", "exec.requested admin",
	})
}

func testBoxTokenEnds(t *testing.T, r rig) {
	guest, box := r.clientOf(r.Token("guest", events.RoleMember)), r.Box(protocol.BootRequest{}).ID
	share := func(revoke bool) {
		must(r.Share(r.Ctx, protocol.ShareRequest{Box: box, Principal: "guest", Revoke: revoke}))
	}
	run := func(args ...string) { must(r.Run(r.Ctx, protocol.ExecRequest{Box: box, Args: args})) }
	share(false)
	run("mkfifo", "begun")
	owners := must(r.IssueMCPToken(r.Ctx, box))
	_, err := guest.RevokeMCPTokens(r.Ctx, protocol.RevokeMCPRequest{Box: box, ID: owners.ID})
	want.Code(t, err, protocol.CodeForbidden)

	for _, end := range []func(){
		func() { must(guest.RevokeMCPTokens(r.Ctx, protocol.RevokeMCPRequest{Box: box})) },
		func() { share(true); share(false) },
		func() { must(r.RevokeToken(r.Ctx, "guest")); r.Token("guest", events.RoleMember) },
	} {
		token := must(guest.IssueMCPToken(r.Ctx, box))
		m, answered := r.connect(token.Path, token.Token, ""), make(chan struct{})
		go func() {
			defer close(answered)
			_, _ = m.try("sandbox_exec", `{"command":"echo >begun; sleep 3000","timeoutSeconds":3600}`)
		}()
		run("cat", "begun")
		end()
		<-answered
		r.awaitCommands(box)
		want.Equal(t, []int{r.statusAt(token.Path, token), r.statusAt(owners.Path, owners), len(must(r.MCPTokens(r.Ctx, box)))}, []int{401, 200, 1})
	}

	run("touch", "work")
	must(r.Remove(r.Ctx, protocol.RemoveRequest{Box: box}))
	want.Equal(t, r.statusAt(owners.Path, owners), 401)
	must(r.Undelete(r.Ctx, protocol.UndeleteRequest{Box: box}))
	want.Equal(t, r.statusAt(owners.Path, owners), 401)
}
