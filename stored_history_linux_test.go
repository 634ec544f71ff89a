package berth_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/promise"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// memory is what the server that made a store knew of it.
type memory struct {
	MadeAt time.Time
	Tokens map[string]string
	// Both runs wait for the signal "go".
	RunWithBox, PlainRun string
	// Receipt has a signed head of the audit, which later ones have to extend.
	Receipt []byte
	Answers []storedAnswer
}

type storedAnswer struct {
	// Route is the name of an operation, or the path of content.
	Actor, Route, Request string
	Status                int
	JSON                  json.RawMessage `json:",omitempty"`
	Content               []byte          `json:",omitempty"`
	// Fleeting marks what time, or a restore, rightly changes.
	Fleeting bool `json:",omitempty"`
}

func (n *node) answerTo(token, route, request string) (int, []byte) {
	n.t.Helper()
	if strings.HasPrefix(route, "/") {
		return n.request(http.MethodGet, route, token, nil)
	}
	return n.request(http.MethodPost, "/v1/"+route, token, strings.NewReader(request))
}

func clockFrom(start time.Time) func() time.Time {
	clock := new(skippingClock)
	clock.skip(time.Until(start))
	return clock.now
}

// TestPromisesOfThisFormatsStore makes the store of the present format for `make record`, if there is none.
func TestPromisesOfThisFormatsStore(t *testing.T) {
	path := testenv.InRepository(t, fmt.Sprintf("fixtures/stores/format%d.tar.gz", events.Format))
	if _, err := os.Stat(path); err == nil {
		return
	} else if !promise.Recording() || os.Geteuid() != 0 {
		t.Fatalf("%v: run `make record` as root, under whom the files of boxes have an owner of their own", err)
	}
	// The store is old from its first day, so that no test of it can pass only while it is young.
	now := clockFrom(time.Date(2025, 1, 6, 9, 0, 0, 0, time.UTC))
	n := startNode(t, berth.Config{}.WithClock(now))
	known := n.liveAHistory()
	n.noteAnswers(known)
	backup, _ := n.backUp()
	known.MadeAt = now().UTC()
	n.stop()
	defer n.start()
	want.NoError(t, os.WriteFile(path, packStore(t, n.config.Home, backup, known), 0o644))
}

// liveAHistory leaves no box running, and nothing under way but a run that waits.
func (n *node) liveAHistory() *memory {
	known := &memory{Tokens: map[string]string{"admin": n.token(), "gone": n.enrol("gone", events.RoleAuditor)}}
	for _, name := range []string{"dev", "bot"} {
		token, err := n.CreateToken(n.ctx, protocol.TokenRequest{Name: name, Role: events.RoleMember, TTLMs: protocol.NoTTL})
		want.NoError(n.t, err)
		known.Tokens[name] = token.Token
	}
	do := func(actor, op, request string) {
		n.t.Helper()
		if status, answer := n.answerTo(known.Tokens[actor], op, request); status != http.StatusOK {
			n.t.Fatalf("%s: %s", op, answer)
		}
	}
	dev, bot := n.with(known.Tokens["dev"]), n.with(known.Tokens["bot"])
	do("admin", "token.revoke", `{"name":"gone"}`)
	do("admin", "retention.set", `{"class":"recordings","days":90}`)
	do("dev", "secret.set", `{"name":"PLAIN","value":"a secret value"}`)
	do("dev", "secret.set", `{"name":"BOUND","value":"another","hosts":["api.example.com"]}`)
	do("dev", "spec.add", `{"frontMatter":{"id":"@acme/build","provider":"local"}}`)

	var folder bytes.Buffer
	packed := tar.NewWriter(&folder)
	want.NoError(n.t, packed.WriteHeader(&tar.Header{Name: "notes", Mode: 0o644, Size: 7}))
	want.NoError(n.t, failure(packed.Write([]byte("copied\n"))))
	want.NoError(n.t, packed.Close())
	upload, err := dev.Upload(n.ctx, "", &folder)
	want.NoError(n.t, err)
	dev.boot(protocol.BootRequest{Name: "ended", Upload: upload.ID})
	dev.sh("ended", "echo changed >> notes; seq 3000; echo wörds >&2") // enough for a blob
	do("dev", "exec.run", `{"box":"ended","args":["sh","-c","exit 3"]}`)
	do("dev", "snapshot.take", `{"box":"ended","name":"saved"}`)
	dev.remove("ended")

	dev.boot(protocol.BootRequest{Name: "sleeper", Env: []string{"GREETING=hello"}, Secrets: []string{"PLAIN"}})
	dev.sh("sleeper", "echo slept > notes; ln -s notes link; echo mine > ~/own")
	dev.sh("sleeper", "yes 'a long file' | head -c 131073 > long") // sealed as a first, a middle and a last segment
	dev.awaitRun(dev.startRun(`"boxes":{"b":{"use":"sleeper"}},"steps":[{"id":"a","box":"b","run":"exit 1"}]`), is(events.RunFailed))
	known.RunWithBox = dev.awaitRun(dev.startRun(`"boxes":{"b":{"use":"sleeper"}},"steps":[
		{"id":"before","box":"b","run":"printf early","outputs":{"said":"${{ stdout }}"}},
		{"id":"keep","copy":{"from":"b:notes","to":"artifact:notes"}},
		{"id":"keep-long","copy":{"from":"b:long","to":"artifact:long"}},
		{"id":"gate","wait":{"signal":"go"}},
		{"id":"after","box":"b","run":"printf '%s and late' $SAID","env":{"SAID":"${{ steps.before.outputs.said }}"},"outputs":{"said":"${{ stdout }}"}}],
		"outputs":{"said":"${{ steps.after.outputs.said }}"}`), is(events.RunWaiting)).ID
	known.PlainRun = dev.awaitRun(dev.startRun(`"inputs":{"word":{"default":"early"}},"steps":[{"id":"gate","wait":{"signal":"go"}}],
		"outputs":{"said":"${{ inputs.word }} and late"}`), is(events.RunWaiting)).ID
	do("dev", "workflow.add", `{"name":"on-deploy","on":{"event":"deployed"},"steps":[{"id":"a","sleepMs":1}]}`)
	do("dev", "event.publish", `{"type":"built","id":"build-1","data":{"number":1}}`)
	do("dev", "box.share", `{"box":"sleeper","principal":"bot"}`)
	do("dev", "egress.deny", `{"box":"sleeper","hosts":["*.example.org"]}`)
	do("dev", "port.expose", `{"box":"sleeper","port":3000}`)
	do("dev", "mcp.issue", `{"box":"sleeper"}`)
	do("dev", "file.mkdir", `{"box":"sleeper","path":"made"}`)
	dev.begin("talk", "sleeper")
	dev.post("talk", "an answer")
	dev.write(typed("unsent", "first words"))
	dev.write(typed("unsent", "second words"))
	dev.enrolMachine("laptop")

	bot.sh("sleeper", "echo to be erased")
	do("admin", "retention.erase", `{"classes":["commands","output"],"owner":"bot"}`)
	do("dev", "box.sleep", `{"box":"sleeper"}`)
	n.awaitSaved(3)
	return known
}

func (n *node) noteAnswers(known *memory) {
	note := func(fleeting bool, actor, route, request string) {
		a := storedAnswer{Actor: actor, Route: route, Request: request, Fleeting: fleeting}
		if a.Status, a.Content = n.answerTo(known.Tokens[actor], route, request); json.Valid(a.Content) {
			a.JSON, a.Content = a.Content, nil
		}
		if a.Status != http.StatusOK && actor != "gone" {
			n.t.Fatalf("%s: %s", route, a.JSON)
		}
		known.Answers = append(known.Answers, a)
	}
	history := n.events(protocol.EventsRequest{})
	note(false, "admin", "event.list", fmt.Sprintf(`{"limit":%d}`, len(history)))
	for _, event := range history {
		if id, isExec := strings.CutPrefix(event.Subject, "exec/"); isExec && event.Type == "exec.finished" {
			note(false, "admin", "exec.get", `{"exec":"`+id+`"}`)
		}
	}
	for _, op := range []string{"token.list", "retention.get", "audit.key"} {
		note(false, "admin", op, "")
	}
	note(false, "gone", "box.list", "")
	for _, q := range [][2]string{
		{"secret.list"}, {"device.list"}, {"workflow.list"}, {"draft.list"}, {"spec.get", `{"id":"@acme/build"}`},
		{"draft.history", `{"id":"unsent"}`}, {"/v1/artifact?name=notes&run=" + known.RunWithBox},
		{"/v1/artifact?name=long&run=" + known.RunWithBox},
	} {
		note(false, "dev", q[0], q[1])
	}
	for _, q := range [][2]string{
		{"snapshot.list"}, {"box.get", `{"box":"ended"}`}, {"/v1/start?box=ended"}, {"conversation.get", `{"id":"talk"}`},
		{"run.list", `{"all":true}`}, {"run.get", `{"run":"` + known.RunWithBox + `"}`},
	} {
		note(true, "dev", q[0], q[1])
	}
	note(true, "bot", "box.list", "")
	for _, op := range []string{"egress.list", "port.list", "mcp.list"} {
		note(true, "dev", op, `{"box":"sleeper"}`)
	}
	known.Receipt = n.exported(ofBox("ended"))
}
