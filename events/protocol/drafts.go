package protocol

// The names of the operations on drafts. Each reaches only the caller's own.
const (
	OpDraftWrite   = "draft.write"
	OpDraftClear   = "draft.clear"
	OpDraftGet     = "draft.get"
	OpDraftList    = "draft.list"
	OpDraftWatch   = "draft.watch"
	OpDraftSend    = "draft.send"
	OpDraftHistory = "draft.history"
)

const (
	// CodeDraftNotFound means that the caller has no such draft.
	CodeDraftNotFound Code = "draft_not_found"
	// CodeConflict is how the command line reports a DraftAnswer with Conflict, which to the API is a success.
	CodeConflict Code = "conflict"
)

// Serves says who a message is for. Berth only keeps it.
type Serves struct {
	Agent   string `json:"agent"`
	Harness string `json:"harness"`
	Model   string `json:"model,omitempty"`
	Effort  string `json:"effort,omitempty"`
	Account string `json:"account,omitempty"`
}

// ForkOf asks for a conversation that begins with the first messages of another.
type ForkOf struct {
	ConversationID string `json:"conversationId"`
	Keep           *int64 `json:"keep" nullable:"false" doc:"How many messages."`
	Files          string `json:"files" enum:"then,now" doc:"As they were at the last message that is kept, or as they are."`
}

// FreshOf asks for a conversation with a private copy of another's files, and none of its messages.
type FreshOf struct {
	ConversationID string `json:"conversationId"`
	Kind           string `json:"kind" enum:"review,test,ask"`
}

// Draft is a message that someone has typed and not yet sent.
type Draft struct {
	ID          string   `json:"id" doc:"That of its conversation, which need not exist yet."`
	Text        string   `json:"text"`
	Attachments []string `json:"attachments"`
	Serves      *Serves  `json:"serves,omitzero"`
	ForkOf      *ForkOf  `json:"forkOf,omitzero"`
	FreshOf     *FreshOf `json:"freshOf,omitzero"`
	Since       int64    `json:"since" doc:"When it was begun, in Unix milliseconds."`
	UpdatedAt   int64    `json:"updatedAt" doc:"When this revision was written, in Unix milliseconds."`
	Revision    uint64   `json:"revision"`
}

// WriteDraftRequest replaces the whole of a draft. Blank text with no attachments clears it.
type WriteDraftRequest struct {
	ID          string   `json:"id"`
	Text        *string  `json:"text" nullable:"false" doc:"At most 200,000 characters, which are kept exactly."`
	Attachments []string `json:"attachments,omitempty" doc:"Up to 20 paths within the workspace."`
	Serves      *Serves  `json:"serves,omitzero"`
	ForkOf      *ForkOf  `json:"forkOf,omitzero"`
	FreshOf     *FreshOf `json:"freshOf,omitzero"`
	Since       *int64   `json:"since,omitzero" nullable:"false" required:"false" doc:"By default the draft's own, or now for a new one."`
	Base        *uint64  `json:"base,omitzero" nullable:"false" required:"false" doc:"Write only if this is the current revision."`
}

// ClearDraftRequest ends a draft.
type ClearDraftRequest struct {
	ID       string  `json:"id"`
	Revision *uint64 `json:"revision,omitzero" nullable:"false" required:"false" doc:"Clear only this one."`
}

// DraftRequest names a draft.
type DraftRequest struct {
	ID string `json:"id"`
}

// DraftAnswer is a draft as it stands after a request.
type DraftAnswer struct {
	Draft    *Draft `json:"draft,omitzero" doc:"Absent when there is none."`
	Conflict bool   `json:"conflict" doc:"The revision that was named is not the current one, and nothing has changed."`
	Revision uint64 `json:"revision" doc:"The counter."`
}

// SendDraftRequest makes a draft the next message of its conversation.
type SendDraftRequest struct {
	ID       string  `json:"id"`
	Revision *uint64 `json:"revision,omitzero" nullable:"false" required:"false" doc:"Send only this one."`
	Box      string  `json:"box,omitempty" doc:"The box of the conversation, which is started there if it does not exist."`
}

// SentDraft is the answer to a SendDraftRequest. After a conflict it has neither conversation nor message.
type SentDraft struct {
	DraftAnswer
	Conversation *Conversation `json:"conversation,omitzero"`
	Message      *Message      `json:"message,omitzero"`
}

// DraftListRequest asks for a page of drafts.
type DraftListRequest struct {
	Before uint64 `json:"before,omitzero" doc:"The previous page's next."`
}

// DraftHistoryRequest asks for a page of the revisions that a draft has had.
type DraftHistoryRequest struct {
	ID     string `json:"id"`
	Before uint64 `json:"before,omitzero" doc:"The previous page's next."`
}

// DraftPage holds drafts, or the revisions of one, newest first.
type DraftPage struct {
	Drafts   []Draft `json:"drafts"`
	Revision uint64  `json:"revision" doc:"The counter as it stood."`
	Next     uint64  `json:"next,omitzero" doc:"Set when there may be more: ask again with this as before."`
}

// WatchDraftsRequest waits up to 30 seconds for a change.
type WatchDraftsRequest struct {
	After uint64 `json:"after,omitzero" doc:"The revision of a list, or of the previous answer."`
}

// DraftChanges brings a copy of the caller's drafts up to date.
type DraftChanges struct {
	Drafts   []Draft  `json:"drafts" doc:"Those that have been written since, oldest first."`
	IDs      []string `json:"ids" doc:"All that there are. Any other has been cleared or sent."`
	Revision uint64   `json:"revision" doc:"Ask again with this as after."`
}
