package conversation

import (
	"cmp"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// maxForks bounds the look-ups for a message that a fork has kept.
const maxForks = 100

// CheckStart refuses a request whose fields are malformed, or do not go together.
func CheckStart(r protocol.StartConversationRequest) error {
	if r.ConversationID != "" {
		if err := CheckID("conversationId", r.ConversationID); err != nil {
			return err
		}
	}
	return CheckOrigin(r.ConversationID, r.Isolated, r.ForkOf, r.FreshOf)
}

// CheckLinks refuses links that must not be stored, since they are for good.
func CheckLinks(links events.ConversationStarted) error {
	var forkErr, freshErr error
	if fork := links.ForkedFrom; fork != nil {
		forkErr = cmp.Or(CheckID("conversationId", fork.ConversationID), checkKeep("index", fork.Index), checkFiles("files", fork.Files))
	}
	if fresh := links.FreshOf; fresh != nil {
		freshErr = cmp.Or(CheckID("of", fresh.Of), checkKind("kind", fresh.Kind), CheckNumber("at", &fresh.At, 0, "set the server's clock"))
	}
	return cmp.Or(forkErr, freshErr)
}

// Start begins a conversation. Its request has passed CheckStart, and has an id. Its answer is a protocol.Conversation.
type Start struct {
	Request protocol.StartConversationRequest
	NewBox  string // the id of a box of its own, if it gets one
	Copy    string // the snapshot that Prepare has had taken, if the request NeedsCopy
}

// NeedsCopy reports whether the conversation's box is to be made of another's present files.
func (c Start) NeedsCopy() bool { return c.Request.Isolated && !c.takesMark() }

func (c Start) takesMark() bool {
	return c.Request.ForkOf != nil && c.Request.ForkOf.Files == FilesThen
}

// opening is a Start that has been decided.
type opening struct {
	Conversation
	drafts []rules.NewEvent
	mark   string // what its own box is booted from, if it has one
}

// Decide implements rules.Command.
func (c Start) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	o, err := c.open(v, call)
	return rules.Decision{Events: o.drafts, Answer: func(v *state.View) any {
		begun, _ := conversations.Get(v, o.ID)
		return begun.Describe(v)
	}}, err
}

func (c Start) open(v *state.View, call rules.Call) (o opening, err error) {
	origin, links, err := c.origin(v, call)
	if err != nil {
		return o, err
	}
	o.ID, o.Box = c.Request.ConversationID, origin.Box
	if links.ForkedFrom != nil {
		o.Length = links.ForkedFrom.Index
	}
	if c.NeedsCopy() || c.takesMark() {
		var files box.Snapshot
		if files, err = c.files(v, origin); err == nil {
			o.drafts, err = files.Branch(v, call, c.NewBox, o.ID, links.FreshOf != nil)
		}
		o.Box, o.mark = c.NewBox, files.ID
	} else {
		_, err = box.Usable(v, call.Actor, origin.Box, box.MayExec)
	}
	o.drafts = append(o.drafts, o.event(&links))
	return o, cmp.Or(err, CheckLinks(links))
}

// origin returns the conversation that the request starts from. If that is none, it has only the box.
func (c Start) origin(v *state.View, call rules.Call) (origin Conversation, links events.ConversationStarted, err error) {
	r := c.Request
	if _, taken := conversations.Get(v, r.ConversationID); taken {
		return origin, links, protocol.Errorf(protocol.CodeNameInUse, "choose another id", "there is already a conversation with the id %s", r.ConversationID)
	}
	switch {
	case r.Box != "" && (r.ForkOf != nil || r.FreshOf != nil):
		err = protocol.Invalid("box", "leave it out", "cannot go with an origin, which says where the files come from")
	case r.FreshOf != nil:
		origin, err = find(v, call.Actor, r.FreshOf.ConversationID)
		links.FreshOf = &events.FreshStart{Of: origin.ID, Kind: r.FreshOf.Kind, At: call.Now.UnixMilli()}
	case r.ForkOf != nil:
		if origin, err = Open(v, call.Actor, r.ForkOf.ConversationID); err == nil {
			err = origin.checkFork(*r.ForkOf.Keep)
		}
		links.ForkedFrom = &events.ForkedFrom{ConversationID: origin.ID, Index: *r.ForkOf.Keep, Files: r.ForkOf.Files}
	case r.Box == "":
		err = protocol.Invalid("box", "name the box that the conversation is about, or an origin", "is missing")
	default:
		var named box.Box
		named, err = box.Reach(v, call.Actor, r.Box, box.MayShow)
		origin.Box = named.ID
	}
	return origin, links, err
}

func (c Conversation) checkFork(keep int64) error {
	switch {
	case keep > c.Length:
		return protocol.Invalid("forkOf.keep", "`berth conversation show` numbers the messages", "must be at most %d, which is how many %s has", c.Length, c.ID)
	case c.Forks >= maxForks:
		return protocol.Errorf(protocol.CodeLimitReached, "make a fresh start on it, or fork an earlier one", "%s is the last in a line of %d forks, the most allowed", c.ID, maxForks)
	}
	return nil
}

func (c Start) files(v *state.View, origin Conversation) (box.Snapshot, error) {
	if !c.takesMark() {
		copied, whyNot := box.FindMark(v, c.Copy)
		if whyNot != "" || copied.Box != origin.Box {
			return copied, protocol.Errorf(protocol.CodeSnapshotNotFound, "try again, with a new request key", "the copy of the files is not to be had: %s", cmp.Or(whyNot, "the name has moved to another box"))
		}
		return copied, nil
	}
	// A fork that keeps nothing takes the files that the first message found.
	message, exists := origin.Message(v, max(*c.Request.ForkOf.Keep-1, 0))
	mark, whyNot := box.FindMark(v, message.Mark)
	switch {
	case !exists:
		whyNot = "there is no such message"
	case mark.State == box.SnapshotSaving:
		return mark, protocol.Errorf(protocol.CodeUnavailable, "try again shortly", "the files at message %d of %s are still being marked", message.Index, origin.ID)
	case whyNot == "":
		return mark, nil
	}
	return mark, protocol.Errorf(protocol.CodeSnapshotNotFound, "take the files as they are now, or fork at a message that `berth conversation show` has a mark for",
		"%s has no mark of the files at message %d: %s", origin.ID, message.Index, whyNot)
}

// Prepare has the files copied for a Start that NeedsCopy, unless that would be refused. Its answer is the copy's id.
type Prepare struct{ Start }

// Decide implements rules.Command.
func (c Prepare) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	origin, links, err := c.origin(v, call)
	if err != nil {
		return rules.Decision{}, err
	}
	source, err := box.Usable(v, call.Actor, origin.Box, box.MayFork)
	if err != nil {
		return rules.Decision{}, err
	}
	purpose := events.SnapshotMark
	if links.FreshOf != nil {
		purpose = events.SnapshotBase
	}
	requested, err := source.RequestSnapshot(c.Copy, purpose, call.Now)
	return rules.Decision{Events: []rules.NewEvent{requested}, Answer: func(*state.View) any { return c.Copy }}, cmp.Or(source.CheckBranch(v, call, c.NewBox), err)
}

// BeginApply has a fresh start's files kept under that id, to be merged into its origin. Its answer is a box.Merge.
type BeginApply struct{ ID, Snapshot string }

// Decide implements rules.Command.
func (c BeginApply) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	fresh, err := find(v, call.Actor, c.ID)
	if err != nil {
		return rules.Decision{}, err
	} else if fresh.FreshOf == nil {
		return rules.Decision{}, protocol.Invalid("id", "`berth apply` brings any box's work back to your own folder", "must name a fresh start, which %s is not", c.ID)
	}
	origin, err := find(v, call.Actor, fresh.FreshOf.Of)
	if err != nil {
		return rules.Decision{}, err
	}
	merge, drafts, err := box.BeginMerge(v, call, fresh.Box, origin.Box, c.Snapshot)
	return rules.Decision{Events: drafts, Answer: func(*state.View) any { return merge }}, err
}
