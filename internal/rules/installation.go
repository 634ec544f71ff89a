package rules

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/state"
)

var installation = state.NewTable[string]("installation")

// Installation returns the id that tells this berth's resources from those of any other.
func Installation(v *state.View) string {
	id, _ := installation.Get(v, "")
	return id
}

// EvolveInstallation folds the event that names the installation.
func EvolveInstallation(tx *state.Tx, fact Fact) {
	if started, ok := fact.Payload.(*events.LogEpochStarted); ok {
		installation.Put(tx, "", started.Installation)
	}
}
