package box

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// upload is an archive that workspaces began as. It stays while a box or a snapshot can be compared with it.
type upload struct {
	events.UploadStarted
	Actor string `json:"actor"`
	Users int    `json:"users,omitzero"`
	// Spared counts those who may come back for it. While there are any, only its timer deletes it, at SparedUntil.
	Spared      int            `json:"spared,omitzero"`
	SparedUntil rules.EventRef `json:"sparedUntil,omitzero"`
}

var uploads = state.NewTable[upload]("upload")

// KeepsUpload reports whether an archive has been recorded and not yet released.
func KeepsUpload(v *state.View, id string) bool {
	_, kept := uploads.Get(v, id)
	return kept
}

// StartUpload records an archive before it is stored, so that whatever a crash leaves of it is deleted.
type StartUpload struct{ ID, Node, Folder string }

// Decide implements rules.Command.
func (c StartUpload) Decide(_ *state.View, call rules.Call) (rules.Decision, error) {
	started := &events.UploadStarted{Node: c.Node, Folder: c.Folder, ExpiresAt: call.Now.Add(uploadTTL)}
	return rules.Decision{Events: []rules.NewEvent{{Subject: "upload/" + c.ID, Payload: started}}}, nil
}

func startFromUpload(v *state.View, who access.Principal, spec *events.BoxBootRequested, id string) error {
	if id == "" {
		return nil
	}
	archive, ok := uploads.Get(v, id)
	if !ok || archive.Actor != who.Name {
		return protocol.Errorf(protocol.CodeUploadNotFound, "upload the folder again, and boot within the hour", "no upload has the id %.64q", id)
	}
	spec.Upload, spec.CopiedFrom = id, archive.Folder
	return nil
}

func evolveUpload(tx *state.Tx, fact rules.Fact, id string) {
	if started, ok := fact.Payload.(*events.UploadStarted); ok {
		uploads.Put(tx, id, upload{UploadStarted: *started, Actor: fact.Actor})
		rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerUpload, Target: id, Due: started.ExpiresAt, Cause: fact.Position})
	}
}

func countUploadUsers(tx *state.Tx, id string, change int) {
	if id == "" {
		return
	}
	if archive, ok := uploads.Get(&tx.View, id); ok {
		archive.Users += change
		uploads.Put(tx, id, archive)
		if rules.ClearTimer(tx, timerUpload, id); archive.Users == 0 && archive.Spared > 0 {
			rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerUpload, Target: id, Due: archive.SparedUntil.Time, Cause: archive.SparedUntil.Position})
		}
	}
}

// releaseUpload has an archive deleted if nothing uses it.
func releaseUpload(v *state.View, id string) []rules.NewEvent {
	if id == "" {
		return nil
	} else if archive, _ := uploads.Get(v, id); archive.Spared > 0 {
		return nil
	}
	return expireUpload(v, id)
}

func expireUpload(v *state.View, id string) []rules.NewEvent {
	if archive, ok := uploads.Get(v, id); ok && archive.Users == 0 {
		return []rules.NewEvent{cleanup("", &events.CleanupRequested{Kind: events.LitterUpload, ID: id, Node: archive.Node})}
	}
	return nil
}

// KeepUpload counts a user of an owner's upload who may boot from it later.
func KeepUpload(tx *state.Tx, owner, id string, change int) {
	if archive, _ := uploads.Get(&tx.View, id); archive.Actor == owner {
		countUploadUsers(tx, id, change)
	}
}

// SpareUpload counts someone who may come back for an owner's upload within a time.
func SpareUpload(tx *state.Tx, fact rules.Fact, owner, id string, change int, within time.Duration) {
	if archive, _ := uploads.Get(&tx.View, id); archive.Actor == owner {
		if archive.Spared += change; change > 0 {
			archive.SparedUntil = rules.EventRef{Position: fact.Position, Time: fact.Time.Add(within)}
		}
		uploads.Put(tx, id, archive)
		countUploadUsers(tx, id, 0)
	}
}

// ReleaseUpload follows the end of a use that KeepUpload has counted.
func ReleaseUpload(v *state.View, owner, id string) []rules.NewEvent {
	if archive, _ := uploads.Get(v, id); archive.Actor != owner {
		return nil
	}
	return releaseUpload(v, id)
}
