package events

// Class is a kind of content that is kept and erased as one.
type Class string

// The classes of content.
const (
	ClassCommands      Class = "commands" // command lines, environments, input and paths
	ClassOutput        Class = "output"
	ClassManifests     Class = "manifests"
	ClassRecordings    Class = "recordings" // of terminals
	ClassDrafts        Class = "drafts"
	ClassMessages      Class = "messages"
	ClassRestorePoints Class = "restore-points"
)

// RetentionSet says for how long a class of content is kept, also what is already there.
type RetentionSet struct {
	Class Class `json:"class"`
	Days  int   `json:"days"` // 0 for ever
}

// ContentResealed moves content that is still in use to a new key, so that its old one can be erased. The subject is that
// of the box, exec, manifest or draft which uses it.
type ContentResealed struct {
	Field   string `json:"field"` // as in the event that first held it, or the conversation of a draft
	Content Sealed `json:"content"`
}

// ContentErased gives up keys, and with them all that they sealed.
type ContentErased struct {
	Class  Class    `json:"class"`
	Keys   []string `json:"keys"`
	Owner  string   `json:"owner,omitempty"` // set if only one actor's content was chosen
	Reason Reason   `json:"reason"`
}

// EventType returns "retention.set".
func (*RetentionSet) EventType() string { return "retention.set" }

// EventType returns "retention.resealed".
func (*ContentResealed) EventType() string { return "retention.resealed" }

// EventType returns "retention.erased".
func (*ContentErased) EventType() string { return "retention.erased" }
