package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// Retention says for how long a class of content is kept.
type Retention struct {
	Class events.Class `json:"class" enum:"commands,output,manifests,recordings,drafts,messages,restore-points"`
	Days  int          `json:"days" doc:"0 keeps it for ever."`
}

// Retentions has every class.
type Retentions struct {
	Classes []Retention `json:"classes"`
}

// EraseRequest destroys sealed content for good.
type EraseRequest struct {
	Classes []events.Class `json:"classes" doc:"Any of commands, output, manifests, recordings, drafts and messages."`
	Owner   string         `json:"owner,omitempty" doc:"Only what this actor sent or ran."`
	Before  time.Time      `json:"before,omitzero" doc:"Only the days, in UTC, that had ended by then. By default all up to now."`
	DryRun  bool           `json:"dryRun,omitzero"`
}

// Erasure is what an erasure did, or would do.
type Erasure struct {
	Keys []string `json:"keys" doc:"There is one for each class, actor and day."`
	Kept []string `json:"kept" doc:"The subjects whose content is still in use, and has been moved to new keys."`
}
