package berth_test

import (
	"crypto/rand"
	"fmt"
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
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

// begin starts a conversation with one message.
func (n *node) begin(id, box string) protocol.Message {
	n.t.Helper()
	n.write(typed(id, "first"))
	return *n.send(protocol.SendDraftRequest{ID: id, Box: box}).Message
}

func (n *node) send(r protocol.SendDraftRequest) protocol.SentDraft {
	n.t.Helper()
	sent, err := n.SendDraft(n.ctx, r)
	want.NoError(n.t, err)
	return sent
}

func (n *node) post(id, text string) protocol.Message {
	n.t.Helper()
	message, err := n.Post(n.ctx, protocol.PostRequest{ID: id, Text: text})
	want.NoError(n.t, err)
	return message
}

func (n *node) transcript(id string) protocol.Transcript {
	n.t.Helper()
	t, err := n.Conversation(n.ctx, protocol.ConversationRequest{ID: id})
	want.NoError(n.t, err)
	return t
}

func (n *node) said(id string) (texts []string) {
	n.t.Helper()
	for _, message := range n.transcript(id).Messages {
		texts = append(texts, message.Text)
	}
	return texts
}

func forkOf(origin, id string, keep int64, files string) protocol.StartConversationRequest {
	return protocol.StartConversationRequest{ConversationID: id, Isolated: true, ForkOf: &protocol.ForkOf{ConversationID: origin, Keep: &keep, Files: files}}
}

func freshOf(origin, id string) protocol.StartConversationRequest {
	return protocol.StartConversationRequest{ConversationID: id, Isolated: true, FreshOf: &protocol.FreshOf{ConversationID: origin, Kind: "review"}}
}

func (n *node) branch(r protocol.StartConversationRequest) protocol.Conversation {
	n.t.Helper()
	begun, err := n.StartConversation(n.ctx, r)
	want.NoError(n.t, err)
	return begun
}

// furnishConversations gives the requests for the operations on conversations something to find in the box dev.
func (n *node) furnishConversations(requests map[string]string) {
	n.begin("talk", "dev")
	n.sh(n.branch(freshOf("talk", "f")).Box, "touch edit")
	n.write(typed("talk", "second"))
	requests["draft.send"] = `{"id":"talk"}`
}

// awaitSaved waits until the provider keeps so many snapshots, and no cleanup is under way.
func (n *node) awaitSaved(count int) {
	n.t.Helper()
	for _, err := range n.Events(n.ctx, protocol.EventsRequest{After: n.lastPosition() - 1, Wait: true}) {
		want.NoError(n.t, err)
		saved, _ := os.ReadDir(filepath.Join(n.config.Home, home.Local, "saved"))
		if len(saved) == count && len(n.events(protocol.EventsRequest{Type: "cleanup.requested"})) == len(n.events(protocol.EventsRequest{Type: "cleanup.done"})) {
			return
		}
	}
}

func TestSendingTakesOneRevisionOnce(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	n.boot(protocol.BootRequest{Name: "other"})
	_, err := n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "c"})
	want.Code(t, err, protocol.CodeDraftNotFound)
	old := n.write(typed("c", "old")).Revision
	r := typed("c", " new\n")
	r.Attachments, r.Serves = []string{"plan.md"}, &protocol.Serves{Agent: "acme", Harness: "native"}
	current := n.write(r).Draft
	_, err = n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "c"})
	want.Code(t, err, protocol.CodeConversationNotFound)
	want.Equal(t, n.send(protocol.SendDraftRequest{ID: "c", Box: "dev", Revision: &old}),
		protocol.SentDraft{DraftAnswer: protocol.DraftAnswer{Draft: current, Conflict: true, Revision: current.Revision}})

	request, answers := protocol.SendDraftRequest{ID: "c", Box: "dev", Revision: &current.Revision}, make([]protocol.SentDraft, 8)
	keyed := func(i int) *node {
		same := *n
		same.ctx = client.WithRequestKey(n.ctx, fmt.Sprint("sender-", i))
		return &same
	}
	var senders sync.WaitGroup
	for i := range answers {
		senders.Go(func() { answers[i], _ = n.SendDraft(keyed(i).ctx, request) })
	}
	senders.Wait()
	n.restart()
	messages := n.transcript("c").Messages
	want.Equal(t, len(messages), 1)
	want.Equal(t, messages[0], protocol.Message{
		Role: "user", Actor: "admin", Time: messages[0].Time, Text: " new\n", Attachments: r.Attachments, Serves: r.Serves, Mark: messages[0].Mark,
	})
	taken := 0
	for i, answer := range answers {
		if want.Equal(t, keyed(i).send(request), answer); !answer.Conflict {
			taken++
		}
	}
	want.Equal(t, taken, 1)
	want.Equal(t, n.drafts().Drafts, []protocol.Draft{})
	sent, cleared := n.events(protocol.EventsRequest{Type: "conversation.sent"})[0], n.events(protocol.EventsRequest{Type: "draft.cleared"})[0]
	want.Equal(t, []any{cleared.Position, cleared.Time}, []any{sent.Position + 1, sent.Time})

	// A refusal leaves the draft.
	n.write(typed("c", "kept"))
	_, err = n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "c", Box: "other"})
	want.Code(t, err, protocol.CodeNameInUse)
	n.remove("dev")
	_, err = n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "c"})
	want.Code(t, err, protocol.CodeBoxRemoved)
	want.Equal(t, n.drafts().Drafts[0].Text, "kept")
	n.wantEqualReplay()
}

func TestATurnThatBeginsOnTheEventIsNoPartOfItsMark(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, "seq 2000 | xargs touch; echo before > turn")
	n.write(typed("c", "go"))
	sent := make(chan error)
	go func() {
		_, err := n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "c", Box: "dev"})
		sent <- err
	}()
	n.awaitEvent("conversation.sent")
	n.sh("dev", "echo after > turn")
	want.NoError(t, arrival(n, sent))
	want.Equal(t, n.sh(n.branch(forkOf("c", "f", 1, "then")).Box, "cat turn"), "before\n")
	claims := n.events(protocol.EventsRequest{Box: "dev", Type: "action.claimed"})
	if saved := n.events(protocol.EventsRequest{Type: "snapshot.saved"})[0]; claims[len(claims)-1].Position < saved.Position {
		t.Error("the command was started before the mark was made")
	}
}

func TestAForkHasTheFirstMessagesAndTheFilesOfThenOrNow(t *testing.T) {
	n := startNode(t, berth.Config{})
	dev := n.boot(protocol.BootRequest{Name: "dev", Env: []string{"WHO=dev"}}).ID
	n.sh(dev, "echo 0 > file")
	n.begin("c", dev)
	n.sh(dev, "echo 1 > file")
	n.post("c", "second")
	n.sh(dev, "echo 2 > file")
	for i, c := range []struct {
		keep        int64
		files, file string
	}{{0, "then", "0"}, {1, "then", "0"}, {2, "then", "1"}, {1, "now", "2"}} {
		fork := n.branch(forkOf("c", fmt.Sprint("f", i), c.keep, c.files))
		want.Equal(t, *fork.ForkedFrom, events.ForkedFrom{ConversationID: "c", Index: c.keep, Files: c.files})
		want.Equal(t, n.sh(fork.ID, "echo $WHO $(cat file); echo forked > file"), "dev "+c.file+"\n")
		n.post(fork.ID, "own")
		want.Equal(t, n.said(fork.ID), append([]string{"first", "second"}[:c.keep:c.keep], "own"))
	}
	_, err := n.StartConversation(n.ctx, forkOf("c", "long", 3, "now"))
	want.Equal(t, want.Code(t, err, protocol.CodeInvalidRequest).Field, "forkOf.keep")
	beside := forkOf("c", "beside", 2, "now")
	beside.Isolated = false
	want.Equal(t, n.branch(beside).Box, dev)
	want.Equal(t, n.sh(dev, "cat file"), "2\n")

	// A first message sets the origin, here to a fork, and to files of a box that has ended.
	n.remove(dev)
	r := typed("deep", "third")
	r.ForkOf = forkOf("f2", "", 2, "then").ForkOf
	n.write(r)
	want.Equal(t, n.sh(n.send(protocol.SendDraftRequest{ID: "deep"}).Conversation.Box, "cat file"), "1\n")
	want.Equal(t, n.said("deep"), []string{"first", "second", "third"})
	r.ForkOf = forkOf("c", "", 2, "then").ForkOf
	n.write(r)
	_, err = n.SendDraft(n.ctx, protocol.SendDraftRequest{ID: "deep"})
	want.Contains(t, want.Code(t, err, protocol.CodeNameInUse).Message, "origin cannot change")
	n.wantEqualReplay()
}

func TestMarksAreSharedBoundedAndExpire(t *testing.T) {
	var clock skippingClock
	n := startNode(t, berth.Config{}.WithClock(clock.now))
	dev := n.boot(protocol.BootRequest{TTLMs: protocol.NoTTL}).ID
	first := n.begin("c", dev)
	n.sh(dev, "ls")
	want.Equal(t, n.post("c", "nothing has changed").Mark, first.Mark)
	n.awaitSaved(1)
	for i := range 100 {
		n.sh(dev, fmt.Sprint("echo ", i, " > file"))
		n.post("c", "changed")
	}
	n.awaitSaved(100)
	_, err := n.StartConversation(n.ctx, forkOf("c", "f", 2, "then"))
	want.Contains(t, want.Code(t, err, protocol.CodeSnapshotNotFound).Message, "latest 100")
	listed, err := n.Snapshots(n.ctx)
	want.NoError(t, err)
	want.Equal(t, len(listed), 0)

	clock.skip(20 * 24 * time.Hour)
	renewed := n.post("c", "nothing has changed").Mark
	clock.skip(20 * 24 * time.Hour)
	n.awaitSaved(1)
	messages := n.transcript("c").Messages
	want.Equal(t, []string{messages[100].NoMark, messages[101].Mark}, []string{"it has expired", renewed})
	_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: dev, Purge: true})
	want.NoError(t, err)
	n.awaitSaved(0)
	want.Equal(t, len(n.said("c")), 103)
	n.wantEqualReplay()
}

func TestManyPostAtOnce(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.begin("c", n.boot(protocol.BootRequest{}).ID)
	var agents sync.WaitGroup
	texts := make([]string, 25)
	for i := range len(texts) - 1 {
		agents.Go(func() {
			message, err := n.Post(n.ctx, protocol.PostRequest{ID: "c", Text: fmt.Sprint(i, strings.Repeat("\x01", 199_000))})
			if texts[message.Index] = message.Text; err != nil || message.Mark == "" {
				t.Error(message.NoMark, err)
			}
		})
	}
	agents.Wait()
	want.Equal(t, n.said("c")[1:], texts[1:])
}

func TestConversationsAreHeldToRightsAndQuotas(t *testing.T) {
	n := startNode(t, berth.Config{})
	token, err := n.CreateToken(n.ctx, protocol.TokenRequest{Name: "ana", Role: events.RoleMember, Quota: events.Quota{MaxBoxes: 1}})
	want.NoError(t, err)
	ana, ben := n.with(token.Token), n.with(n.enrol("ben", events.RoleMember))
	ana.begin("c", ana.boot(protocol.BootRequest{Name: "dev"}).ID)
	for _, r := range []protocol.StartConversationRequest{freshOf("c", "f"), forkOf("c", "f", 1, "then"), forkOf("c", "f", 1, "now")} {
		_, err = ana.StartConversation(n.ctx, r)
		want.Code(t, err, protocol.CodeQuotaExceeded)
	}
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "snapshot.requested"})), 1)
	listed, err := ben.Conversations(n.ctx, "")
	want.NoError(t, err)
	want.Equal(t, len(listed), 0)

	_, err = ana.Share(n.ctx, protocol.ShareRequest{Box: "dev", Principal: "ben", Actions: []string{"fork"}})
	want.NoError(t, err)
	_, err = ben.Conversation(n.ctx, protocol.ConversationRequest{ID: "c"})
	want.Code(t, err, protocol.CodeForbidden)
	_, err = ben.StartConversation(n.ctx, forkOf("c", "f", 1, "then"))
	want.Code(t, err, protocol.CodeForbidden)
	ben.sh(ben.branch(freshOf("c", "f")).Box, "touch edit")
	_, err = ben.ApplyConversation(n.ctx, protocol.ApplyConversationRequest{ID: "f"})
	want.Code(t, err, protocol.CodeForbidden)
	_, err = ana.Conversation(n.ctx, protocol.ConversationRequest{ID: "f"})
	want.Code(t, err, protocol.CodeConversationNotFound)
}

func TestErasedMessagesKeepTheirPlacesAndMarks(t *testing.T) {
	private := rand.Text()
	n := startNode(t, berth.Config{})
	n.begin("c", n.boot(protocol.BootRequest{}).ID)
	posted := n.post("c", private)
	want.Equal(t, n.filesHolding(private), nil)
	n.erase(protocol.EraseRequest{Classes: []events.Class{events.ClassMessages}})
	posted.Text, posted.Erased = "", true
	want.Equal(t, n.transcript("c").Messages[1], posted)
	want.Equal(t, n.post("c", "later").Index, 2)
}

func TestABackupHoldsConversationsAndEachMarkedFileOnce(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, "mkdir in; head -c 1M /dev/urandom > in/large; echo 0 > file")
	n.begin("c", "dev")
	for i := 1; i <= 5; i++ {
		n.sh("dev", fmt.Sprint("echo ", i, " > file"))
		n.post("c", "changed")
	}
	large := n.sh("dev", "cksum in/large")
	n.sh(n.branch(freshOf("c", "f")).Box, "echo fresh > file")
	n.remove("f")
	n.remove("dev")
	file, summary := n.backUp()
	want.Equal(t, len(summary.Missing), 0)
	want.Equal(t, len(file)>>20, 3) // one for all the marks and the base, and one for each restore point

	restored, _ := restoredNode(t, berth.Config{}, file)
	want.Equal(t, restored.transcript("c"), n.transcript("c"))
	want.Equal(t, restored.sh(restored.branch(forkOf("c", "then", 4, "then")).Box, "cat file; cksum in/large"), "3\n"+large)
	_, err := restored.Undelete(n.ctx, protocol.UndeleteRequest{Box: "dev"})
	want.NoError(t, err)
	restored.applyBack("f")
	want.Equal(t, restored.sh("dev", "cat file"), "fresh\n")
	want.Equal(t, restored.post("c", "again").NoMark, "")
	restored.wantEqualReplay()
	wantEqualReplay(t, restored.exported(protocol.ExportRequest{}))
}
