package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The operations on environments.
const (
	OpEnvPropose  = "env.propose"
	OpEnvApprove  = "env.approve"
	OpEnvRemove   = "env.remove"
	OpEnvStatus   = "env.status"
	OpEnvCompose  = "env.compose"
	OpEnvPrepare  = "env.prepare"
	OpEnvRebuild  = "env.rebuild"
	OpEnvRollback = "env.rollback"
	OpEnvPin      = "env.pin"
)

// The codes of environments.
const (
	CodeBlockNotFound Code = "block_not_found"
	CodeBlockChanged  Code = "block_changed"
	CodeBuildFailed   Code = "build_failed"
	CodeNoRollback    Code = "no_rollback"
)

// EnvironmentStatus says where a block, or a box's whole environment, stands.
type EnvironmentStatus string

// The statuses.
const (
	EnvironmentNone     EnvironmentStatus = "none"
	EnvironmentProposed EnvironmentStatus = "proposed"
	EnvironmentPending  EnvironmentStatus = "pending rebuild"
	EnvironmentApplied  EnvironmentStatus = "applied"
	// BlockRemoved is the status of a block that the box has, and loses at its next rebuild.
	BlockRemoved EnvironmentStatus = "pending removal"
)

// Environment is what a box's system is made of, and what it is to be made of.
type Environment struct {
	Box          string            `json:"box"`
	Status       EnvironmentStatus `json:"status" enum:"none,proposed,pending rebuild,applied"`
	Base         string            `json:"base,omitempty" doc:"The image that builds start from."`
	Blocks       []Block           `json:"blocks" doc:"By name. A proposal comes after the block that it would replace."`
	Hash         string            `json:"hash,omitempty" doc:"Of the approved composition, for those who may read its text."`
	RunningHash  string            `json:"runningHash,omitempty" doc:"The box's SANDBOX_ENVIRONMENT_HASH."`
	Running      []events.Section  `json:"running,omitempty" doc:"The sections of that composition."`
	PreparedHash string            `json:"preparedHash,omitempty" doc:"Of the approved composition, if it is built and waits for a rebuild."`
	Pinned       bool              `json:"pinned,omitzero"`
	RolledBack   bool              `json:"rolledBack,omitzero" doc:"The box was rolled back from the approved composition."`
	CanRollBack  bool              `json:"canRollBack,omitzero"`
	PrepareAt    time.Time         `json:"prepareAt,omitzero" doc:"When an unattended preparation is due."`
	Build        *Build            `json:"build,omitempty" doc:"The latest."`
	Swapping     bool              `json:"swapping,omitzero"`
	RebuildError *Error            `json:"rebuildError,omitempty" doc:"Why the latest rebuild or rollback failed."`
}

// Block is a named part of an environment.
type Block struct {
	Name       string            `json:"name"`
	Hash       string            `json:"hash" doc:"The SHA-256 of its text."`
	Status     EnvironmentStatus `json:"status" enum:"proposed,pending rebuild,applied,pending removal"`
	Text       string            `json:"text,omitempty" doc:"From env.status, for those who may run commands in the box or read its logs."`
	ProposedBy string            `json:"proposedBy"`
	Through    string            `json:"through,omitempty" doc:"Set if a model proposed it, as in an event."`
	ProposedAt time.Time         `json:"proposedAt"`
}

// BuildState says how far a build has come.
type BuildState string

// The states of a build.
const (
	Building    BuildState = "building"
	Built       BuildState = "built"
	BuildFailed BuildState = "failed"
)

// Build is one run of an environment's Dockerfile.
type Build struct {
	State       BuildState  `json:"state" enum:"building,built,failed"`
	RequestedAt time.Time   `json:"requestedAt"`
	Unattended  bool        `json:"unattended,omitzero"`
	Hash        string      `json:"hash,omitempty"`
	Builder     string      `json:"builder,omitempty" doc:"The box that runs it."`
	Steps       []BuildStep `json:"steps,omitempty" doc:"Those that have begun."`
	Error       *Error      `json:"error,omitempty"`
}

// BuildStep names the command of one line of a build.
type BuildStep = events.EnvironmentStepStarted

// ProposeRequest offers a block for a box's environment.
type ProposeRequest struct {
	Box  string `json:"box"`
	Name string `json:"name" doc:"Blocks are built in the order of their names."`
	Text string `json:"text" doc:"RUN, ENV and WORKDIR lines, as in a Dockerfile."`
}

// ApproveRequest approves a proposal.
type ApproveRequest struct {
	Box  string `json:"box"`
	Name string `json:"name"`
	Hash string `json:"hash" doc:"The whole hash of the text that was read. A proposal with any other is not approved."`
}

// RemoveBlockRequest removes a block and any proposal with its name.
type RemoveBlockRequest struct {
	Box      string `json:"box"`
	Name     string `json:"name"`
	Proposal bool   `json:"proposal,omitzero" doc:"Only turn the proposal down."`
}

// PrepareRequest has an environment built, without touching its box.
type PrepareRequest struct {
	Box        string `json:"box"`
	Unattended bool   `json:"unattended,omitzero" doc:"Skip a pinned box and a composition that was rolled back from, and try again later if there is no room."`
}

// PinRequest leaves a box out of unattended preparation, or takes that back.
type PinRequest struct {
	Box    string `json:"box"`
	Pinned bool   `json:"pinned"`
}

// Composition is the Dockerfile of an environment's approved blocks.
type Composition struct {
	Compose int     `json:"compose" doc:"The version of this form: 1."`
	Overlay *string `json:"overlay" doc:"Null when there is nothing to build."`
	Hash    string  `json:"hash,omitempty" doc:"The SHA-256 of the overlay."`
}
