package workers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// bootSlots is how many boxes boot at once. Nothing else waits for a slot: least of all a removal.
	bootSlots = 32
	// attemptTimeout bounds one attempt at anything but a command.
	attemptTimeout = 2 * time.Minute
	probeTimeout   = 5 * time.Second
	// maxErrorText is how much of a provider's words an event keeps.
	maxErrorText = 500
)

// Boxes is the Performer of the box rules' actions, and the doors' way to the boxes of this node.
type Boxes struct {
	providers map[string]provider.Provider
	vault     *vault.Vault
	logger    *slog.Logger
	started   startedExecs
}

// NewBoxes returns a Boxes that closes the providers when it is closed. Of two with one id, the later counts.
func NewBoxes(providers []provider.Provider, vault *vault.Vault, logger *slog.Logger) *Boxes {
	b := &Boxes{providers: map[string]provider.Provider{}, vault: vault, logger: logger}
	for _, p := range providers {
		b.providers[p.ID()] = p
	}
	return b
}

// Close closes the providers. Their boxes go on running.
func (b *Boxes) Close() (err error) {
	for _, p := range b.providers {
		err = errors.Join(err, p.Close())
	}
	return err
}

func (b *Boxes) provider(id string) (provider.Provider, error) {
	if p, ok := b.providers[id]; ok {
		return p, nil
	}
	return nil, protocol.Errorf(protocol.CodeProviderUnknown, "choose one of: "+strings.Join(slices.Sorted(maps.Keys(b.providers)), ", "),
		"this server has no provider %.70q", id)
}

// Admit refuses a boot that names no provider of this node. What a provider cannot enforce, its Boot refuses.
func (b *Boxes) Admit(providerID string) error {
	_, err := b.provider(providerID)
	return err
}

// Check says what each provider can enforce here.
func (b *Boxes) Check(ctx context.Context) (checks []protocol.Check) {
	for _, id := range slices.Sorted(maps.Keys(b.providers)) {
		checks = append(checks, b.providers[id].Check(ctx)...)
	}
	return checks
}

func refOf(row box.Box) provider.Ref {
	return provider.Ref{Box: row.ID, Installation: row.Spec.Installation, Incarnation: row.Incarnation}
}

func specOf(row box.Box) provider.Spec {
	return provider.Spec{Ref: refOf(row), Hostname: row.ID, MemoryBytes: row.Spec.MemoryMB << 20, CPUs: row.Spec.CPUs}
}

// Slots implements Performer.
func (b *Boxes) Slots(kind string) int {
	if kind == box.ActionBoot {
		return bootSlots
	}
	return 0
}

// Perform implements Performer.
func (b *Boxes) Perform(ctx context.Context, claim rules.Claim) rules.Outcome {
	job := claim.Brief.(box.Job)
	result, err := b.perform(ctx, claim.Action, job)
	if err == nil {
		return rules.Outcome{Result: result}
	}
	refusal, refused := errors.AsType[*protocol.Error](err)
	if !refused {
		refusal = providerFailed(job.Box, claim.Action.Kind, err)
	}
	// A removal is never given up, whatever the provider says.
	return rules.Outcome{Err: refusal, Retryable: !refused || claim.Action.Kind == box.ActionRemove}
}

func providerFailed(row box.Box, doing string, err error) *protocol.Error {
	code, remedy := protocol.CodeProviderFailed, "run `berth doctor`, and see server.log in berth's home"
	if reserve.IsNoSpace(err) {
		code, remedy = protocol.CodeDiskFull, "remove boxes with `berth rm`, or free other space on the disk that holds berth's home"
	}
	return protocol.Errorf(code, remedy, "%s of box %s failed on provider %s: %s",
		doing, row.ID, row.Spec.Provider, scrub.Shorten(scrub.Line(err.Error()), maxErrorText))
}

func (b *Boxes) perform(ctx context.Context, action rules.Action, job box.Job) (events.Payload, error) {
	p, err := b.provider(job.Box.Spec.Provider)
	if err != nil {
		return nil, err
	}
	if action.Kind == box.ActionExec {
		return b.exec(ctx, p, job, action.Attempt == 1)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	switch action.Kind {
	case box.ActionBoot:
		instance, err := p.Boot(ctx, specOf(job.Box))
		return &events.BoxBooted{Boot: instance.Boot, Notes: instance.Notes}, err
	case box.ActionPause:
		return pause(ctx, p, job.Box)
	case box.ActionResume:
		return resume(ctx, p, job.Box)
	case box.ActionRemove:
		return &events.BoxRemoved{}, p.Remove(ctx, refOf(job.Box))
	case box.ActionCancel:
		return nil, cancelExec(ctx, p, job)
	}
	return nil, fmt.Errorf("no worker knows the action %q", action.Kind)
}

// asFinding turns the errors that are facts about a box into the events that record them.
func asFinding(result events.Payload, err error) (events.Payload, error) {
	switch {
	case errors.Is(err, provider.ErrNoBox):
		return &events.BoxGone{}, nil
	case errors.Is(err, provider.ErrAsleep):
		return &events.BoxObserved{State: string(protocol.BoxAsleep)}, nil
	}
	return result, err
}

func pause(ctx context.Context, p provider.Provider, row box.Box) (events.Payload, error) {
	if !p.Abilities().Pause {
		return nil, protocol.Errorf(protocol.CodeCannotEnforce, "remove the box with `berth rm` when you are done with it", "provider %s cannot pause", p.ID())
	}
	return asFinding(&events.BoxPaused{}, p.Pause(ctx, refOf(row)))
}

// resume looks first, because Boot would put an empty box in the place of one that is gone.
func resume(ctx context.Context, p provider.Provider, row box.Box) (events.Payload, error) {
	status, err := p.Probe(ctx, refOf(row))
	switch {
	case err != nil:
		return asFinding(nil, err)
	case status.State == provider.Asleep:
		instance, err := p.Boot(ctx, specOf(row))
		return &events.BoxResumed{Boot: instance.Boot}, err
	case status.State == provider.Paused:
		err = p.Resume(ctx, refOf(row))
	}
	return &events.BoxResumed{Boot: status.Boot}, err
}

// Probe asks a box's provider about it, and returns a finding for box.Observe.
func (b *Boxes) Probe(ctx context.Context, row box.Box) events.Payload {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var status provider.Status
	p, err := b.provider(row.Spec.Provider)
	if err == nil {
		status, err = p.Probe(ctx, refOf(row))
	}
	finding, err := asFinding(&events.BoxObserved{State: string(status.State), Boot: status.Boot}, err)
	if err != nil {
		return &events.BoxObserved{State: string(protocol.BoxUnknown), Error: rules.FailureOf(providerFailed(row, "the probe", err))}
	}
	return finding
}

// Connect reaches a box of this node.
func (b *Boxes) Connect(ctx context.Context, row box.Box) (provider.Box, error) {
	p, err := b.provider(row.Spec.Provider)
	if err != nil {
		return nil, err
	}
	return p.Connect(ctx, refOf(row))
}
