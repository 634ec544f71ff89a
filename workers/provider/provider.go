// Package provider is the interface between berth and whatever hosts its boxes.
//
//	func TestContract(t *testing.T) {
//		providertest.Run(t, providertest.Subject{ /* how to open yours */ })
//	}
//
// Berth stores its intent before it calls a provider and calls again after a crash, so every method must be safe to
// repeat, also on top of a call that was cut off half way. Methods are called from many goroutines, and return soon after
// their context ends.
//
// The kind of error decides what berth does next:
//
//	*protocol.Error      a refusal: final, and shown to the user as it is
//	                     but for protocol.CodeQuotaExceeded from Boot: it leaves nothing, and the next provider is tried
//	ErrNoBox, ErrAsleep  facts about the box, which berth records
//	any other            a passing fault, or an unknown outcome: tried again with backoff
package provider

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/berthworks/berth/events/protocol"
)

var (
	// ErrNoBox is the provider's own word that it has no such box. It is never a guess.
	ErrNoBox = errors.New("the provider has no such box")
	// ErrAsleep means that the box has its files but no processes. Boot wakes it.
	ErrAsleep = errors.New("the box has no running processes")
)

// Provider hosts boxes. It may also be a Sleeper, a Shaper, a Meter, a Keeper, a Marker, an Editor, an Imager, an
// ImageLister and a Networker.
type Provider interface {
	// ID is the name that users choose the provider by, such as "local".
	ID() string
	// Abilities declares what the provider can enforce on this machine.
	Abilities() Abilities
	// Check explains Abilities to a person, with a remedy for whatever is missing.
	Check(ctx context.Context) []protocol.Check

	// Boot makes the box run, and returns once it takes commands. It first looks for a box with that Ref: one that runs
	// is returned as it is, one that is paused is resumed, one that is asleep starts again with its files under a new
	// Instance.Boot, and one that is half made is completed. A Spec that cannot be enforced in full is refused.
	Boot(ctx context.Context, spec Spec) (Instance, error)
	// Connect reaches a box that has processes, whichever server process booted it.
	Connect(ctx context.Context, ref Ref) (Box, error)
	// Pause freezes all of the box's processes. It needs Abilities.Pause.
	Pause(ctx context.Context, ref Ref) error
	// Resume undoes Pause.
	Resume(ctx context.Context, ref Ref) error
	// Probe reports the box's state without disturbing it, or ErrNoBox.
	Probe(ctx context.Context, ref Ref) (Status, error)
	// Remove destroys the box in any state without resuming it, and leaves nothing of it. A missing box is a success.
	Remove(ctx context.Context, ref Ref) error
	// List returns every box that carries a berth mark, those of other installations and half-made ones included.
	List(ctx context.Context) ([]Ref, error)

	// Close frees what this process holds. Boxes go on running.
	Close() error
}

// Ref names a box. A provider writes all of it on the resource that it creates, and treats a resource with another
// Installation, Incarnation or Life as not being this box.
type Ref struct {
	Box          string `json:"box"` // lower-case letters and digits
	Installation string `json:"installation"`
	Incarnation  string `json:"incarnation"`
	// Life counts how often the box has been undeleted. Each life is a box of its own to a provider, so that a late
	// removal of one cannot reach the next.
	Life int `json:"life,omitzero"`
}

// Spec is what a box is to be.
type Spec struct {
	Ref
	Hostname    string
	MemoryBytes int64   // 0 for no limit
	CPUs        float64 // 0 for no limit
	// Mounts need Abilities.Mounts. They are made again at each waking, parents first.
	Mounts []protocol.Mount
	// Dir, if set, is an absolute path in the box that is made a folder.
	Dir string
	// User is empty, or protocol.OrdinaryUser and needs Abilities.Users. The box then has that user, with the ids 1000, who
	// owns /workspace and a home at /home/user that is kept like /root.
	User string
	// Image is empty, or a name that the provider's Pull or Commit has returned.
	Image string `json:",omitzero"`
	// Config is the config of the box's manifest without its image, as a JSON object, or empty. It is private.
	Config json.RawMessage `json:",omitzero"`
	// Allow needs Abilities.AllowList. It has the only hosts that a new box may reach, spelled as in docs/network.md.
	Allow []string `json:",omitzero"`
	// Seed is what a new box starts with, and needs a Keeper. It is ignored for a box that has been seeded in full.
	Seed Seed
}

// Seed has at most one of Archive and Saved.
type Seed struct {
	// Archive is the path of a tar file on this machine, for /workspace. It is not to be trusted.
	Archive string
	// Saved names a snapshot or a restore point.
	Saved string
	// Last says that Saved is deleted once the box has booted. The two may share files, and the workspace counts as changed.
	Last bool
}

// Abilities lists the optional things that a provider can do. What is not declared is refused.
type Abilities struct {
	Pause       bool
	MemoryLimit bool
	CPULimit    bool
	CPUTime     bool // Command.CPUTime
	Mounts      bool
	Users       bool // Spec.User and Command.User
	Ports       bool // its Boxes are Dialers and PortListers
	Sync        bool // its Boxes are Syncers
	Snapshots   bool // it is a Keeper that takes them, and keeps not only restore points
	// AllowList is for a provider that is no Networker, but can itself hold a box to Spec.Allow.
	AllowList bool `json:",omitzero"`
	// Capacity is what the provider's boxes may have in all, where it knows that beforehand.
	Capacity protocol.Capacity
	// CPUs and MemoryMB are what one box without limits can use, where it knows that.
	CPUs     int
	MemoryMB int64
}

// Instance is one run of a box's processes.
type Instance struct {
	// Boot changes whenever the box's processes start afresh, and so fences execs meant for an earlier run.
	Boot string
	// Image, if set, is the Spec.Image that the run began with, which a Boot that finds it running may not have asked for.
	Image string `json:",omitzero"`
	// Notes tell the user how this box differs from the usual, such as that it is paused by signals.
	Notes []string
}

// State is a box's condition as its provider sees it.
type State string

// The states that Probe reports.
const (
	Running State = "running"
	Paused  State = "paused"
	Asleep  State = "asleep"
)

// Status is the answer to a probe.
type Status struct {
	State State
	Boot  string // empty when asleep
}
