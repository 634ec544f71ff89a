// Package environment decides what boxes' systems are built of: blocks and their approval, builds, and the images that
// those leave.
//
// Texts are sealed, so the rules know a composition by its blocks' names and hashes. A build is an action, whose worker
// gives ordinary commands to a box of its own, and the swap onto its image is a step of the box's.
package environment

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "environment"

const (
	maxBlocks     = 32 // approved ones, and as many proposals
	maxRolledBack = 8
	hashDigits    = 64
	// prepareAfter lets someone approve several blocks for one build, and is also the wait for room.
	prepareAfter = 5 * time.Minute

	timerPrepare = "environment-prepare"
)

// Rules is the rules.Set of environments.
type Rules struct{}

// Environment is what is wanted of one box's system.
type Environment struct {
	Box      string  `json:"box"`
	Proposed []Block `json:"proposed,omitempty"` // by name
	Approved []Block `json:"approved,omitempty"` // by name
	Pinned   bool    `json:"pinned,omitzero"`
	// RolledBack has the compositions that the box was last taken back from.
	RolledBack [][]Block `json:"rolledBack,omitempty"`

	Build *Build `json:"build,omitzero"` // the latest
	// Rebuild says that the box is to be swapped onto that build once it has ended.
	Rebuild bool `json:"rebuild,omitzero"`
	// Prepared names the Version that the box does not have yet, or no longer. Previous is what a rollback returns to.
	Prepared string         `json:"prepared,omitzero"`
	Previous *events.System `json:"previous,omitzero"`

	Swap *Swap `json:"swap,omitzero"`
	// RebuildError is why the latest rebuild or rollback failed.
	RebuildError *events.Failure `json:"rebuildError,omitzero"`
}

// Block is a proposal, approved or not.
type Block struct {
	events.Section
	// Proposal points at its event, whose position is the key of its text.
	Proposal rules.EventRef `json:"proposal"`
	Actor    string         `json:"actor"`
	Through  string         `json:"through,omitzero"`
}

// Swap is one that is under way.
type Swap struct {
	From     events.System `json:"from"`
	Rollback bool          `json:"rollback,omitzero"`
}

// Build is one run of a composition.
type Build struct {
	Requested  rules.EventRef `json:"requested"` // its position is also the id of its action
	Unattended bool           `json:"unattended,omitzero"`
	Recipe
	events.EnvironmentComposed
	Steps []events.EnvironmentStepStarted `json:"steps,omitempty"`
	// Committing says that there may be an image. From then on the build is not cut short, or that would be left behind.
	Committing bool            `json:"committing,omitzero"`
	Ended      bool            `json:"ended,omitzero"`
	Error      *events.Failure `json:"error,omitzero"`
}

// Recipe is all that a composition follows from.
type Recipe struct {
	Base     string   `json:"base,omitzero"`
	Packages []string `json:"packages,omitempty"`
	Blocks   []Block  `json:"blocks,omitempty"`
}

// Version is an image that a build has made.
type Version struct {
	Recipe
	events.EnvironmentComposed
	Box         string `json:"box"` // for which it was built
	Image       string `json:"image"`
	Node        string `json:"node"`
	Provider    string `json:"provider"`
	Incarnation string `json:"incarnation"`
	// Deleting is the action that deletes it, or 0.
	Deleting uint64 `json:"deleting,omitzero"`
}

type text struct {
	Box     string        `json:"box"`
	Actor   string        `json:"actor"`
	Content events.Sealed `json:"content"`
}

var (
	environments = state.NewTable[Environment]("environment")
	versions     = state.NewWorkingSet[Version]("environment-version") // by builder
	texts        = state.NewIndex[text]("environment-text")
)

// Subject returns the subject of the events of a box's environment.
func Subject(id string) string { return "environment/" + id }

func about(id string, payloads ...events.Payload) []rules.NewEvent {
	newEvents := make([]rules.NewEvent, len(payloads))
	for i, payload := range payloads {
		newEvents[i] = rules.NewEvent{Subject: Subject(id), Box: id, Payload: payload}
	}
	return newEvents
}

func aboutBox(id string, payload events.Payload) []rules.NewEvent {
	return []rules.NewEvent{{Subject: box.Subject(id), Box: id, Payload: payload}}
}

// Of returns a box's environment, which is empty at first.
func Of(v *state.View, id string) Environment {
	env, _ := environments.Get(v, id)
	env.Box = id
	return env
}

// SpareImages returns those that a box needs for its next build, its next rebuild and a rollback.
func SpareImages(v *state.View, id string) (pinned []string) {
	env := Of(v, id)
	row, _ := box.Boxes.Get(v, id)
	if own, built := versions.Get(v, row.Spec.Environment); built {
		pinned = append(pinned, own.Base)
	}
	if prepared, found := versions.Get(v, env.Prepared); found {
		pinned = append(pinned, prepared.Image)
	}
	if env.Previous != nil {
		pinned = append(pinned, env.Previous.Image)
	}
	return pinned
}

// Text returns what the block says.
func (b Block) Text(v *state.View) events.Sealed {
	kept, _ := texts.Get(v, state.NumberKey(b.Proposal.Position))
	return kept.Content
}

// IsBuilding reports whether a build is under way.
func (e Environment) IsBuilding() bool { return e.Build != nil && !e.Build.Ended }

// Recipe returns what the box is to be built of.
func (e Environment) Recipe(v *state.View, row box.Box) Recipe {
	if running, built := versions.Get(v, row.Spec.Environment); built {
		return Recipe{running.Base, running.Packages, e.Approved}
	}
	return Recipe{row.Spec.PinnedImage, row.Spec.Packages, e.Approved}
}

// IsEmpty reports whether the base image is all.
func (r Recipe) IsEmpty() bool { return len(r.Packages)+len(r.Blocks) == 0 }

// CanBeBuilt is false also for a box that has packages but no image.
func (r Recipe) CanBeBuilt() bool { return r.Base != "" && !r.IsEmpty() }

// IsApplied reports whether the box has the approved blocks and no others.
func (e Environment) IsApplied(v *state.View, row box.Box) bool {
	running, _ := versions.Get(v, row.Spec.Environment)
	return same(running.Blocks, e.Approved)
}

// prepared returns the version of the approved blocks that the box could be swapped onto, if there is one.
func (e Environment) prepared(v *state.View, row box.Box) (Version, bool) {
	version, built := versions.Get(v, e.Prepared)
	return version, built && version.Node == row.Spec.Node && same(version.Blocks, e.Approved)
}

func (e Environment) wasRolledBack() bool {
	return slices.ContainsFunc(e.RolledBack, func(blocks []Block) bool { return same(blocks, e.Approved) })
}

func (v Version) system() events.System { return events.System{Image: v.Image, Environment: v.Builder} }

func same(a, b []Block) bool {
	return slices.EqualFunc(a, b, func(a, b Block) bool { return a.Section == b.Section })
}

func find(blocks []Block, name string) (Block, bool) {
	if i := slices.IndexFunc(blocks, func(b Block) bool { return b.Name == name }); i >= 0 {
		return blocks[i], true
	}
	return Block{}, false
}

func without(blocks []Block, name string) []Block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b Block) bool { return b.Name == name })
}

func with(blocks []Block, block Block) []Block {
	blocks = append(without(blocks, block.Name), block)
	slices.SortFunc(blocks, func(a, b Block) int { return cmp.Compare(a.Name, b.Name) })
	return blocks
}
