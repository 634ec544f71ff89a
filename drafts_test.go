package berth_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

var draftRights = []right{
	{"draft.write", `{"id":"c","text":"words"}`, "AOGS"},
	{"draft.get", `{"id":"c"}`, "AOGS"},
	{"draft.list", ``, "AOGS"},
	{"draft.watch", ``, "AOGS"},
	{"draft.history", `{"id":"c"}`, "AOGS"},
	{"conversation.start", `{"conversationId":"c","box":"dev"}`, "AOG"},
	{"draft.send", `{"id":"c","box":"dev"}`, "AOG"},
	{"draft.clear", `{"id":"c"}`, "AOGS"},
	{"conversation.post", `{"id":"talk","text":"words"}`, "AOG"},
	{"conversation.get", `{"id":"talk"}`, "AOGU"},
	{"conversation.list", ``, "AOGSU"},
	{"conversation.list", `{"box":"dev"}`, "AOGU"},
	{"conversation.start", `{"forkOf":{"conversationId":"talk","keep":1,"files":"then"}}`, "AO"},
	{"conversation.start", `{"forkOf":{"conversationId":"talk","keep":1,"files":"now"}}`, "AOG"},
	{"conversation.start", `{"conversationId":"f","isolated":true,"freshOf":{"conversationId":"talk","kind":"ask"}}`, "AO"},
	{"conversation.apply", `{"id":"f"}`, "AO"},
}

func typed(id, text string) protocol.WriteDraftRequest {
	return protocol.WriteDraftRequest{ID: id, Text: &text}
}

func typedOn(base uint64, id, text string) protocol.WriteDraftRequest {
	return protocol.WriteDraftRequest{ID: id, Text: &text, Base: &base}
}

func (n *node) write(r protocol.WriteDraftRequest) protocol.DraftAnswer {
	n.t.Helper()
	answer, err := n.WriteDraft(n.ctx, r)
	want.NoError(n.t, err)
	return answer
}

func (n *node) drafts() protocol.DraftPage {
	n.t.Helper()
	list, err := n.Drafts(n.ctx)
	want.NoError(n.t, err)
	return list
}

func (n *node) draftHistory(id string) (texts []string) {
	n.t.Helper()
	for revision, err := range n.DraftHistory(n.ctx, id) {
		want.NoError(n.t, err)
		texts = append(texts, revision.Text)
	}
	return texts
}

func TestADraftThroughItsRevisions(t *testing.T) {
	var clock skippingClock
	n := startNode(t, berth.Config{}.WithClock(clock.now))
	r := typed("a", " \x00one\r\n\u2028<é>\x1b[2J\n")
	r.Attachments, r.Serves = []string{"up/a..b"}, &protocol.Serves{Agent: "acme", Harness: "native"}
	first := *n.write(r).Draft
	want.Equal(t, first.Since, first.UpdatedAt)
	other := *n.write(typed("a-2", "other")).Draft
	n.restart()
	want.Equal(t, first.Text, *r.Text)
	want.Equal(t, n.drafts(), protocol.DraftPage{Drafts: []protocol.Draft{other, first}, Revision: 2})

	clock.skip(time.Minute)
	second := n.write(typedOn(1, "a", "two")).Draft
	want.Equal(t, *second, protocol.Draft{ID: "a", Text: "two", Attachments: []string{}, Since: first.Since, UpdatedAt: second.UpdatedAt, Revision: 3})
	stale := protocol.DraftAnswer{Draft: second, Conflict: true, Revision: 3}
	want.Equal(t, n.write(typedOn(1, "a", "late")), stale)
	want.Equal(t, n.write(typedOn(1, "a", " ")), stale)
	cleared, err := n.ClearDraft(n.ctx, protocol.ClearDraftRequest{ID: "a", Revision: new(uint64(1))})
	want.NoError(t, err)
	want.Equal(t, cleared, stale)

	want.Equal(t, n.write(typedOn(3, "a", " \n\t")), protocol.DraftAnswer{Revision: 4})
	want.Equal(t, n.write(typedOn(3, "a", "late")), protocol.DraftAnswer{Conflict: true, Revision: 4})
	cleared, err = n.ClearDraft(n.ctx, protocol.ClearDraftRequest{ID: "a", Revision: new(uint64(3))})
	want.NoError(t, err)
	want.Equal(t, cleared, protocol.DraftAnswer{Revision: 4})

	anew := n.write(typed("a", "three")).Draft
	want.Equal(t, anew.Since, anew.UpdatedAt)
	r = typed("a", "four")
	r.Since = new(int64(0))
	want.Equal(t, n.write(r).Draft.Since, 0)
	want.Equal(t, n.draftHistory("a"), []string{"four", "three", "two", first.Text})
	n.wantEqualReplay()
}

func TestLongWordsThatAreNotTakenLeaveNoFile(t *testing.T) {
	t.Parallel()
	n, long := startNode(t, berth.Config{}), strings.Repeat("x", 9<<10)
	for _, write := range []protocol.WriteDraftRequest{typed("c", long), typedOn(99, "c", long)} {
		want.NoError(t, failure(n.WriteDraft(n.ctx, write)))
	}
	want.Code(t, failure(n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "c", Box: "none"})), protocol.CodeBoxNotFound)
	want.Code(t, failure(n.Post(n.ctx, protocol.PostRequest{ID: "none", Text: long})), protocol.CodeConversationNotFound)
	files, _ := filepath.Glob(filepath.Join(n.config.Home, "blobs", "*", "*"))
	want.Equal(t, len(files), 1)
}

func TestARepeatedWriteGetsItsFirstAnswer(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.write(typed("a", "zero"))
	for i, r := range []protocol.WriteDraftRequest{typed("a", "taken"), typedOn(1, "a", "in conflict")} {
		keyed := *n
		keyed.ctx = client.WithRequestKey(n.ctx, fmt.Sprint("key-", i))
		first := keyed.write(r)
		n.write(typed("a", "later"))
		n.restart()
		want.Equal(t, keyed.write(r), first)
		r.Text = new("other words")
		_, err := n.WriteDraft(keyed.ctx, r)
		want.Code(t, err, protocol.CodeRequestKeyReused)
	}
}

func TestLongAndManyDraftsComeInPages(t *testing.T) {
	n := startNode(t, berth.Config{})
	long := strings.Repeat("\x01", 200_000) // which JSON makes six times as long
	for i := range 6 {
		n.write(typed(fmt.Sprint("long-", i), long))
		n.write(typed("long-0", long))
	}
	want.Equal(t, len(n.draftHistory("long-0")), 7)
	for i := range 994 {
		n.write(typed(fmt.Sprint("short-", i), "x"))
	}
	_, err := n.WriteDraft(n.ctx, typed("one-more", "x"))
	want.Code(t, err, protocol.CodeLimitReached)
	latest := n.write(typed("short-0", "y")).Revision
	want.Equal(t, len(n.drafts().Drafts), 1000)

	peer, seen := n.dialNATS(n.token()), 0
	for changes := (protocol.DraftChanges{}); changes.Revision != latest; seen += len(changes.Drafts) {
		answer, err := peer.ask(protocol.SubjectAPI+protocol.OpDraftWatch, fmt.Sprintf(`{"after":%d}`, changes.Revision))
		want.NoError(t, err)
		want.NoError(t, json.Unmarshal(answer, &changes))
	}
	want.Equal(t, seen, 1000)
}

func TestAWatcherHearsOfItsOwnersChangesAlone(t *testing.T) {
	n := startNode(t, berth.Config{})
	token := n.enrol("ana", events.RoleMember)
	laptop, phone := n.with(token), n.with(token)
	kept := laptop.write(typed("kept", "stays"))
	heard := make(chan protocol.DraftChanges, 1)
	watch := func(after uint64) {
		changes, err := phone.WatchDrafts(n.ctx, after)
		if heard <- changes; err != nil {
			t.Error(err)
		}
	}
	go watch(kept.Revision)
	n.write(typed("c", "the admin's"))
	written := laptop.write(typed("c", "ana's"))
	want.Equal(t, arrival(n, heard), protocol.DraftChanges{Drafts: []protocol.Draft{*written.Draft}, IDs: []string{"kept", "c"}, Revision: written.Revision})
	go watch(written.Revision)
	cleared := laptop.write(typed("c", ""))
	want.Equal(t, arrival(n, heard), protocol.DraftChanges{Drafts: []protocol.Draft{}, IDs: []string{"kept"}, Revision: cleared.Revision})
	_, err := phone.WatchDrafts(n.ctx, cleared.Revision+1)
	want.Equal(t, want.Code(t, err, protocol.CodeInvalidRequest).Field, "after")
}

func TestNobodyButItsOwnerSeesADraft(t *testing.T) {
	private := rand.Text()
	serverLog, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	want.NoError(t, err)
	defer serverLog.Close()
	n := startNode(t, berth.Config{Logger: slog.New(slog.NewTextHandler(serverLog, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	tokens := map[string]string{"ana": n.enrol("ana", events.RoleMember), "ben": n.enrol("ben", events.RoleMember), "admin": n.token()}
	ana := n.with(tokens["ana"])
	r := typed("c", private)
	r.Attachments, r.Serves, r.FreshOf = []string{private}, &protocol.Serves{Agent: private, Harness: private}, &protocol.FreshOf{ConversationID: private, Kind: "ask"}
	ana.write(typed("c", strings.Repeat(private, 1000)))
	ana.write(r)
	want.Equal(t, ana.write(typedOn(1, "c", private)).Draft.Text, private)

	asked := func(token string) []byte {
		peer := n.dialNATS(token)
		var all []byte
		for op, request := range map[string]string{"draft.get": `{"id":"c"}`, "draft.list": ``, "draft.history": `{"id":"c"}`, "draft.write": `{"id":"c","text":"x","base":99}`} {
			answer, err := peer.ask(protocol.SubjectAPI+op, request)
			want.NoError(t, err)
			all = append(all, answer...)
		}
		return all
	}
	want.Equal(t, bytes.Count(asked(tokens["ana"]), []byte(`"text":"`+private)), 5)
	seen := [][]byte{asked(tokens["ben"]), asked(tokens["admin"]), n.exported(protocol.ExportRequest{})}
	for _, token := range tokens {
		peer := n.dialNATS(token)
		followed, err := json.Marshal([]any{peer.streamThrough(peer.publish("mark", "").Position), n.with(token).events(protocol.EventsRequest{})})
		want.NoError(t, err)
		want.Equal(t, bytes.Contains(followed, []byte("draft.written")), token != tokens["ben"])
		seen = append(seen, followed)
	}
	_, err = n.RevokeToken(n.ctx, "ana")
	want.NoError(t, err)
	seen = append(seen, asked(n.enrol("ana", events.RoleMember)))

	n.restart()
	logged, err := os.ReadFile(serverLog.Name())
	want.NoError(t, err)
	want.Equal(t, bytes.Contains(bytes.Join(append(seen, logged), nil), []byte(private)), false)
	want.Equal(t, n.filesHolding(private), []string(nil))
	want.Equal(t, n.erase(protocol.EraseRequest{Classes: []events.Class{events.ClassDrafts}, Owner: "ana"}).Kept, []string{})
}

func TestRetentionTakesTheHistoryAndLeavesTheDraft(t *testing.T) {
	var clock skippingClock
	n := startNode(t, berth.Config{}.WithClock(clock.now))
	for _, text := range []string{"replaced", strings.Repeat("long ", 5000)} {
		n.write(typed("a", text))
	}
	n.write(typed("b", "cleared"))
	n.write(typed("b", ""))
	before, old := n.drafts(), n.keys()
	clock.skip(72 * time.Hour)
	_, err := n.SetRetention(n.ctx, protocol.Retention{Class: events.ClassDrafts, Days: 1})
	want.NoError(t, err)
	n.restart()
	for name := range n.keys() {
		want.Equal(t, old[name], "")
	}
	want.Equal(t, n.drafts(), before)
	want.Equal(t, n.draftHistory("a"), []string{before.Drafts[0].Text})
	want.Equal(t, n.draftHistory("b"), nil)
	n.wantEqualReplay()
}

func TestErasuresBesideWritersLoseNoDraft(t *testing.T) {
	n := startNode(t, berth.Config{})
	var writers sync.WaitGroup
	for _, id := range []string{"a", "b", "c"} {
		writers.Go(func() {
			for i := range 150 {
				text := fmt.Sprint(id, i)
				_, err := n.WriteDraft(n.ctx, typed(id, text))
				if got, readErr := n.Draft(n.ctx, id); err != nil || readErr != nil || got.Draft.Text != text {
					t.Errorf("wrote %s, and read %+v: %v, %v", text, got.Draft, err, readErr)
					return
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		writers.Wait()
		close(done)
	}()
	for {
		n.erase(protocol.EraseRequest{Classes: []events.Class{events.ClassDrafts}})
		select {
		case <-done:
			want.Equal(t, len(n.drafts().Drafts), 3)
			return
		default:
		}
	}
}

func TestARestoredServerHasTheDraftsAndReusesNoRevision(t *testing.T) {
	n := startNode(t, berth.Config{})
	saved := *n.write(typed("a", strings.Repeat("saved ", 5000))).Draft
	file, _ := n.backUp()
	lost := n.write(typed("a", "after the backup")).Revision

	restored, _ := restoredNode(t, berth.Config{}, file)
	changes, err := restored.WatchDrafts(n.ctx, lost)
	want.NoError(t, err)
	want.Equal(t, changes.Drafts, []protocol.Draft{saved})
	restored.write(typed("a", "after the restore"))
	want.Equal(t, restored.write(typedOn(lost, "a", "on words that this server never had")).Conflict, true)
	restored.wantEqualReplay()
}
