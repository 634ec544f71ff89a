package events

var environmentTypes = []func() Payload{
	of[BoxSwapRequested], of[BoxSwapStarted], of[BoxSwapped], of[BoxSwapFailed],
	of[EnvironmentProposed], of[EnvironmentApproved], of[EnvironmentRemoved], of[EnvironmentPinSet],
	of[EnvironmentRebuildRequested], of[EnvironmentPreparationSkipped],
	of[EnvironmentBuildRequested], of[EnvironmentComposed], of[EnvironmentStepStarted], of[EnvironmentCommitStarted],
	of[EnvironmentBuilt], of[EnvironmentBuildFailed],
	of[EnvironmentImageReleased], of[EnvironmentImageDeleted], of[EnvironmentImageKept],
}

// Why an environment is not prepared unasked.
const (
	ReasonPinned     Reason = "pinned"      // the box is to stay on the environment that it has
	ReasonRolledBack Reason = "rolled_back" // the box had this environment, and was taken back from it
	ReasonNeedless   Reason = "needless"    // there is nothing to build
)

// ReasonBuildEnded is why a builder is removed.
const ReasonBuildEnded Reason = "build_ended"

// System is what a box has outside its workspace and homes.
type System struct {
	Image       string `json:"image,omitempty"`       // its pinned name
	Environment string `json:"environment,omitempty"` // the id of the box that built it, if one did
}

// Section is one part of an environment's Dockerfile.
type Section struct {
	Name string `json:"name"`
	Hash string `json:"hash"` // the SHA-256 of its text, in hex
}

// BoxSwapRequested says that a box is to be restarted on another system.
type BoxSwapRequested struct {
	System
	Rollback bool `json:"rollback,omitzero"`
}

// BoxSwapStarted asks the provider to boot a sleeping box on the system that is wanted.
type BoxSwapStarted struct{}

// BoxSwapped says that a box takes commands on its new system.
type BoxSwapped struct {
	Boot  string   `json:"boot"`
	Notes []string `json:"notes,omitempty"`
}

// BoxSwapFailed says that a box keeps the system that it had.
type BoxSwapFailed struct {
	Error Failure `json:"error"`
}

// EnvironmentProposed offers a block, in the place of any other proposal with its name. The subject is "environment/" and
// the box's id.
type EnvironmentProposed struct {
	Section
	Text Sealed `json:"text"`
}

// EnvironmentApproved makes a proposal a block of the environment, in the place of any other with its name.
type EnvironmentApproved struct{ Section }

// EnvironmentRemoved takes a block out of the environment, or turns a proposal down.
type EnvironmentRemoved struct {
	Name     string `json:"name"`
	Proposal bool   `json:"proposal,omitzero"`
}

// EnvironmentPinSet says whether a box is left out of unattended preparation.
type EnvironmentPinSet struct {
	Pinned bool `json:"pinned"`
}

// EnvironmentRebuildRequested says that the box is to be swapped onto the build that is under way.
type EnvironmentRebuildRequested struct{}

// EnvironmentPreparationSkipped says that an unattended preparation has built nothing.
type EnvironmentPreparationSkipped struct {
	Reason Reason `json:"reason"`
}

// EnvironmentBuildRequested asks for the approved blocks to be built.
type EnvironmentBuildRequested struct {
	Unattended bool `json:"unattended,omitzero"`
}

// EnvironmentComposed records the Dockerfile of a build, and the box that runs it.
type EnvironmentComposed struct {
	Hash     string    `json:"hash"` // the SHA-256 of the whole, in hex
	Sections []Section `json:"sections"`
	Builder  string    `json:"builder"`
}

// EnvironmentStepStarted names the command that does the next step of a build.
type EnvironmentStepStarted struct {
	Exec    string `json:"exec"`
	Section string `json:"section"`
	Line    int    `json:"line"`
}

// EnvironmentCommitStarted says that all steps have succeeded, and the builder's system is about to become an image.
type EnvironmentCommitStarted struct {
	Env *Sealed `json:"env,omitempty"` // what the ENV lines set, as a JSON array of NAME=value
}

// EnvironmentBuilt says that a box can be swapped onto the build.
type EnvironmentBuilt struct {
	Image string `json:"image"`
}

// EnvironmentBuildFailed ends a build that has made nothing.
type EnvironmentBuildFailed struct {
	Error Failure `json:"error"`
}

// EnvironmentImageReleased asks for the image of a build to be deleted, since nothing needs it.
type EnvironmentImageReleased struct {
	Builder string `json:"builder"`
}

// EnvironmentImageDeleted says that nothing is left of a build.
type EnvironmentImageDeleted struct {
	Builder string `json:"builder"`
}

// EnvironmentImageKept says that the image of a build could not be deleted. It is released again later.
type EnvironmentImageKept struct {
	Builder string  `json:"builder"`
	Error   Failure `json:"error"`
}

// EventType returns "box.swap_requested".
func (*BoxSwapRequested) EventType() string { return "box.swap_requested" }

// EventType returns "box.swap_started".
func (*BoxSwapStarted) EventType() string { return "box.swap_started" }

// EventType returns "box.swapped".
func (*BoxSwapped) EventType() string { return "box.swapped" }

// EventType returns "box.swap_failed".
func (*BoxSwapFailed) EventType() string { return "box.swap_failed" }

// EventType returns "environment.proposed".
func (*EnvironmentProposed) EventType() string { return "environment.proposed" }

// EventType returns "environment.approved".
func (*EnvironmentApproved) EventType() string { return "environment.approved" }

// EventType returns "environment.removed".
func (*EnvironmentRemoved) EventType() string { return "environment.removed" }

// EventType returns "environment.pin_set".
func (*EnvironmentPinSet) EventType() string { return "environment.pin_set" }

// EventType returns "environment.rebuild_requested".
func (*EnvironmentRebuildRequested) EventType() string { return "environment.rebuild_requested" }

// EventType returns "environment.preparation_skipped".
func (*EnvironmentPreparationSkipped) EventType() string { return "environment.preparation_skipped" }

// EventType returns "environment.build_requested".
func (*EnvironmentBuildRequested) EventType() string { return "environment.build_requested" }

// EventType returns "environment.composed".
func (*EnvironmentComposed) EventType() string { return "environment.composed" }

// EventType returns "environment.step_started".
func (*EnvironmentStepStarted) EventType() string { return "environment.step_started" }

// EventType returns "environment.commit_started".
func (*EnvironmentCommitStarted) EventType() string { return "environment.commit_started" }

// EventType returns "environment.built".
func (*EnvironmentBuilt) EventType() string { return "environment.built" }

// EventType returns "environment.build_failed".
func (*EnvironmentBuildFailed) EventType() string { return "environment.build_failed" }

// EventType returns "environment.image_released".
func (*EnvironmentImageReleased) EventType() string { return "environment.image_released" }

// EventType returns "environment.image_deleted".
func (*EnvironmentImageDeleted) EventType() string { return "environment.image_deleted" }

// EventType returns "environment.image_kept".
func (*EnvironmentImageKept) EventType() string { return "environment.image_kept" }
