package events

// SpecAdded registers a manifest, in the place of any other with its subject. That is "spec/" and its id, followed for a
// member's own by a slash and their name.
type SpecAdded struct {
	ID          string `json:"id"`
	FrontMatter Sealed `json:"frontMatter"`
	Dir         string `json:"dir,omitempty"`
}

// EventType returns "spec.added".
func (*SpecAdded) EventType() string { return "spec.added" }
