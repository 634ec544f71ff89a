package events

var conversationTypes = []func() Payload{
	of[ConversationStarted], of[ConversationSent], of[ConversationPosted], of[SnapshotPinned], of[BoxMergeStarted], of[BoxMerged],
}

// ConversationStarted ties a conversation to a box and to its origin, for good. The subject is "conversation/" and its id.
type ConversationStarted struct {
	ForkedFrom *ForkedFrom `json:"forkedFrom,omitzero"`
	FreshOf    *FreshStart `json:"freshOf,omitzero"`
}

// ForkedFrom links a fork to the conversation whose first messages it has.
type ForkedFrom struct {
	ConversationID string `json:"conversationId"`
	Index          int64  `json:"index"` // of its first message of its own
	Files          string `json:"files"` // then or now
}

// FreshStart links a conversation to the one whose files it began with.
type FreshStart struct {
	Of   string `json:"of"`
	Kind string `json:"kind"` // review, test or ask
	At   int64  `json:"at"`   // in Unix milliseconds
}

// SealedMessage is a message as an event holds it.
type SealedMessage struct {
	Index   int64  `json:"index"`   // from 0
	Content Sealed `json:"content"` // the text, the attachments and who it is for, as JSON
	Mark    string `json:"mark"`    // the snapshot of the box's files
}

// ConversationSent adds a person's message, and so begins the agent's turn.
type ConversationSent struct{ SealedMessage }

// ConversationPosted adds an agent's message.
type ConversationPosted struct{ SealedMessage }

// SnapshotPinned makes a snapshot the base of a fresh start's box, for as long as that lives or has a restore point.
type SnapshotPinned struct {
	Box string `json:"box"`
}

// BoxMergeStarted says that the edits of a fresh start are about to be merged into a box's workspace.
type BoxMergeStarted struct {
	Conversation string `json:"conversation"`
}

// BoxMerged says that they have been.
type BoxMerged struct {
	Conversation string `json:"conversation"`
	Files        int    `json:"files"` // how many have changed
}

// EventType returns "conversation.started".
func (*ConversationStarted) EventType() string { return "conversation.started" }

// EventType returns "conversation.sent".
func (*ConversationSent) EventType() string { return "conversation.sent" }

// EventType returns "conversation.posted".
func (*ConversationPosted) EventType() string { return "conversation.posted" }

// EventType returns "snapshot.pinned".
func (*SnapshotPinned) EventType() string { return "snapshot.pinned" }

// EventType returns "box.merge_started".
func (*BoxMergeStarted) EventType() string { return "box.merge_started" }

// EventType returns "box.merged".
func (*BoxMerged) EventType() string { return "box.merged" }
