package events

var draftTypes = []func() Payload{of[DraftWritten], of[DraftCleared]}

// DraftWritten replaces what someone has typed for a conversation. The subject is "draft/" and their name.
type DraftWritten struct {
	Conversation string `json:"conversation"`
	Revision     uint64 `json:"revision"`
	Since        int64  `json:"since"`   // in Unix milliseconds
	Content      Sealed `json:"content"` // the text, the attachments, who it is for and its origin, as JSON
}

// DraftCleared ends a draft.
type DraftCleared struct {
	Conversation string `json:"conversation"`
	Revision     uint64 `json:"revision"`      // where it has moved the counter
	Sent         bool   `json:"sent,omitzero"` // it became a message, in the same commit
}

// EventType returns "draft.written".
func (*DraftWritten) EventType() string { return "draft.written" }

// EventType returns "draft.cleared".
func (*DraftCleared) EventType() string { return "draft.cleared" }
