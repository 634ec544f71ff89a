package protocol

import "encoding/json"

// Spec is a manifest that is registered under its id.
type Spec struct {
	ID          string          `json:"id" example:"@owner/slug"`
	FrontMatter json.RawMessage `json:"frontMatter"`
	Dir         string          `json:"dir,omitempty" doc:"The manifest's folder."`
}

// AddSpecRequest registers a manifest, in the place of any other with its id.
type AddSpecRequest struct {
	FrontMatter json.RawMessage `json:"frontMatter"`
	Dir         string          `json:"dir,omitempty"`
}

// SpecRequest names a registered manifest.
type SpecRequest struct {
	ID string `json:"id"`
}
