package events

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Payload is the data of one type of event. It is always a pointer to one of this package's structs.
type Payload interface {
	EventType() string
}

// ErrTooNew marks an event or commit that a later release wrote and this one cannot read.
var ErrTooNew = errors.New("written by a newer berth")

// payloadVersion is the version of every type's data so far. A type that changes incompatibly takes the next number, here
// and where the engine writes it, and Event.Payload upgrades its older versions.
const payloadVersion = 1

//go:generate go test -run TestTheCatalogueInTheManualIsCurrent -update
var catalogue = byType(append(slices.Concat(restoreTypes, egressTypes, portTypes, mcpTypes, terminalTypes, draftTypes, conversationTypes,
	deviceTypes, pairingTypes, workflowTypes, nodeTypes, moveTypes, environmentTypes),
	of[LogEpochStarted], of[LogRepaired],
	of[ActionClaimed], of[ActionCompleted], of[ActionFailed],
	of[BoxBootRequested], of[BoxBooted], of[BoxBootFailed],
	of[BoxAttached], of[BoxDetached], of[BoxClosed],
	of[BoxPauseRequested], of[BoxPaused], of[BoxPauseFailed],
	of[BoxWanted], of[BoxResumeRequested], of[BoxResumed], of[BoxResumeFailed],
	of[BoxObserved], of[BoxGone], of[BoxFound],
	of[BoxRemoveRequested], of[BoxCleanupRequested], of[BoxRemoved],
	of[BoxSleepRequested], of[BoxSlept], of[BoxSleepFailed], of[BoxExtended], of[BoxShapeSaved],
	of[BoxShapeForgotten], of[BoxShapeRequested], of[BoxShaped], of[BoxShapeFailed], of[BoxFellBack],
	of[BoxUndeleteRequested], of[BoxWorkspaceRead], of[BoxWorkApplied], of[SnapshotRequested], of[SnapshotSaved],
	of[SnapshotFailed], of[SnapshotDropped], of[UploadStarted], of[CleanupRequested], of[CleanupDone],
	of[ExecRequested], of[ExecDeferred], of[ExecCancelRequested], of[ExecSignalled], of[ExecFinished],
	of[SpecAdded], of[BoxDeadlineSet], of[BoxHeadersSet],
	of[TransferStarted], of[TransferFinished],
	of[TokenCreated], of[TokenRevoked], of[BoxShared], of[BoxUnshared],
	of[RetentionSet], of[ContentResealed], of[ContentErased], of[SecretSet], of[SecretRemoved],
)...)

func of[T any, P interface {
	*T
	Payload
}]() Payload {
	return P(new(T))
}

func byType(constructors ...func() Payload) map[string]func() Payload {
	types := make(map[string]func() Payload, len(constructors))
	for _, construct := range constructors {
		types[construct().EventType()] = construct
	}
	return types
}

// Types returns those of berth's own events, sorted.
func Types() []string { return slices.Sorted(maps.Keys(catalogue)) }

// Payload decodes the event's data. It fails with ErrTooNew for a type or version that this release does not know.
func (e *Event) Payload() (Payload, error) {
	if strings.HasPrefix(e.Subject, PublishedPrefix) {
		return &Published{Type: e.Type, Data: e.Data, Origin: e.Origin}, nil
	}
	construct, known := catalogue[e.Type]
	if !known || e.Version > payloadVersion {
		return nil, fmt.Errorf("event %d (%q, version %d) was %w", e.Position, e.Type, e.Version, ErrTooNew)
	}
	payload := construct()
	if err := json.Unmarshal(e.Data, payload); err != nil {
		return nil, fmt.Errorf("event %d (%s): %w", e.Position, e.Type, err)
	}
	return payload, nil
}
