package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// bootSlots is how many boxes boot at once on a node. Nothing else waits for a slot: least of all a removal.
	bootSlots = 32
	// DefaultPatience is the usual BoxesConfig.Patience.
	DefaultPatience = 10 * time.Second
	// maxErrorText is how much of a provider's words an event keeps.
	maxErrorText = 500
)

// Slots implements Performer.
func (b *Boxes) Slots(kind string) int {
	if kind == box.ActionBoot {
		return bootSlots
	}
	return 0
}

// Perform implements Performer.
func (b *Boxes) Perform(ctx context.Context, claim rules.Claim) rules.Outcome {
	action, job := claim.Action, claim.Brief.(box.Job)
	result, err := b.attempt(ctx, action, job)
	if _, gone := result.(*events.BoxGone); gone {
		b.leave(job.Box.Spec.Node, refOf(job.Box))
	}
	if err == nil {
		return rules.Outcome{Result: result}
	}
	refusal, refused := errors.AsType[*protocol.Error](err)
	if !refused && job.Cleanup != nil {
		refusal = providerFailed(job.Cleanup.Provider, fmt.Sprintf("the cleanup of %s %s", job.Cleanup.Kind, job.Cleanup.ID), err)
	} else if !refused {
		refusal = providerFailed(job.Box.Spec.Provider, action.Kind+" of box "+job.Box.ID, err)
	}
	// An erasure may have moved the content to a new key since the claim, and the next claim has that.
	resealed := refusal.Code == protocol.CodeContentErased && action.Failures == 0
	passing := !refused || resealed || refusal.Code == protocol.CodeNodeSilent
	// Removals and cleanups are never given up, whatever the provider says.
	return rules.Outcome{Err: refusal, Retryable: passing || action.Kind == box.ActionRemove || action.Kind == box.ActionCleanup}
}

func providerFailed(providerID, doing string, err error) *protocol.Error {
	code, remedy := protocol.CodeProviderFailed, "run `berth doctor`, and see server.log in berth's home"
	if reserve.IsNoSpace(err) {
		code, remedy = protocol.CodeDiskFull, "remove boxes with `berth rm --purge`, or free other space on the disk that holds berth's home"
	}
	return protocol.Errorf(code, remedy, "%s failed on provider %s: %s", doing, providerID, scrub.Shorten(scrub.Line(err.Error()), maxErrorText))
}

func (b *Boxes) attempt(ctx context.Context, action rules.Action, job box.Job) (events.Payload, error) {
	if action.Kind == box.ActionCleanup {
		return within(ctx, b.limit(action, job), func(ctx context.Context) (events.Payload, error) { return nil, b.cleanUp(ctx, *job.Cleanup) })
	}
	if action.Kind == box.ActionCarry { // whose box may be on another node, or have ended
		return within(ctx, b.limit(action, job), func(ctx context.Context) (events.Payload, error) { return nil, b.carry(ctx, job) })
	}
	p, err := b.providerOf(job.Box)
	if err != nil {
		return nil, err
	}
	if action.Kind == box.ActionExec {
		return b.exec(ctx, p, job, action.Attempt == 1)
	}
	return within(ctx, b.limit(action, job), func(ctx context.Context) (events.Payload, error) { return b.perform(ctx, p, action.Kind, job) })
}

// limit bounds one attempt. A removal starts short, so that a call which hangs is soon made again, and doubles, so that
// one which is only slow gets through.
func (b *Boxes) limit(action rules.Action, job box.Job) time.Duration {
	switch {
	case action.Kind == box.ActionRemove || action.Kind == box.ActionCleanup:
		return b.patience << min(action.Failures, 6)
	case job.Move != nil:
		return 6 * 360 * b.patience
	case job.Snapshot != nil || action.Kind == box.ActionSwap || action.Kind == box.ActionBoot && (job.Box.Spec.Upload != "" || job.Box.Spec.HasImage() || len(job.Box.Spec.Packages) > 0):
		return 360 * b.patience // these copy or fetch files
	}
	return 12 * b.patience
}

// within gives up on a provider that does not heed the end of its time. One that is only told to stop is waited for, so
// that the rules hear of what it may have done all the same; what a call does after its time is left for gc.
func within[T any](ctx context.Context, limit time.Duration, call func(context.Context) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer, 1)
	go func() {
		result, err := call(ctx)
		answered <- answer{result, err}
	}()
	select {
	case a := <-answered:
		return a.result, a.err
	case <-time.After(limit + limit/10):
		return result, fmt.Errorf("no answer within %v", limit)
	}
}

func (b *Boxes) perform(ctx context.Context, p provider.Provider, kind string, job box.Job) (events.Payload, error) {
	row := job.Box
	switch kind {
	case box.ActionBoot:
		return b.boot(ctx, p, job)
	case box.ActionPause:
		if !p.Abilities().Pause {
			return nil, cannot(p, "pause", "remove the box with `berth rm` when you are done with it")
		}
		return asFinding(&events.BoxPaused{}, p.Pause(ctx, refOf(row)))
	case box.ActionSleep:
		sleeper, can := remote.As[provider.Sleeper](p)
		if !can {
			return nil, cannot(p, "end a box's processes and keep its files", "pause the box, or remove it")
		}
		err := sleeper.Sleep(ctx, refOf(row))
		if err == nil {
			b.leave(row.Spec.Node, refOf(row))
		}
		return asFinding(&events.BoxSlept{}, err)
	case box.ActionResume:
		return b.resume(ctx, p, row)
	case box.ActionSwap:
		return b.swap(ctx, p, job)
	case box.ActionShape:
		shaper, can := remote.As[provider.Shaper](p)
		if !can {
			return nil, cannot(p, "change the limits of a box that runs", "save the shape with --next-restart")
		}
		return asFinding(&events.BoxShaped{Shape: *row.Growing}, shaper.Reshape(ctx, specOf(row, *row.Growing)))
	case box.ActionRemove:
		defer b.leave(row.Spec.Node, refOf(row))
		return remove(ctx, p, job)
	case box.ActionSnapshot:
		return snapshot(ctx, p, job)
	case box.ActionMove:
		return b.move(ctx, job)
	case box.ActionCancel:
		return nil, cancelExec(ctx, p, job)
	}
	return nil, fmt.Errorf("no worker knows the action %q", kind)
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

func specOf(row box.Box, shape events.Shape) provider.Spec {
	return provider.Spec{
		Ref: refOf(row), Hostname: row.ID, MemoryBytes: shape.MemoryMB << 20, CPUs: shape.CPUs, Mounts: row.Spec.Mounts, Dir: row.Spec.Cwd, User: row.Spec.User,
		Image: row.Spec.PinnedImage,
	}
}

func (b *Boxes) boot(ctx context.Context, p provider.Provider, job box.Job) (events.Payload, error) {
	setup := job.Box.Spec.BoxSetup
	switch can := p.Abilities(); {
	case len(setup.Mounts) > 0 && !can.Mounts:
		return nil, cannot(p, "mount the host's files", "copy them in with --copy")
	case len(job.Box.Spec.Ports) > 0 && !can.Ports:
		return nil, cannot(p, "reach a box's ports", "leave extraPorts out, or use another provider")
	case setup.User != "" && !can.Users:
		return nil, cannot(p, "boot a box for another user than root", "leave the user out, or use another provider")
	case setup.CPUTimeMs != 0 && !can.CPUTime:
		return nil, cannot(p, "limit a command's processor time", "leave cpu_ms out; on local it needs a cgroup, which `berth doctor` says how to get")
	}
	wantsNetwork, err := b.wantsNetwork(ctx, p, job.Box)
	if err != nil {
		return nil, err
	}
	spec, err := b.bootSpec(job.Box)
	if err != nil {
		return nil, err
	}
	if spec.Allow, err = b.allowList(ctx, p, job.Box); err != nil {
		return nil, err
	}
	if spec.Image, err = b.pull(ctx, p, job); err != nil {
		return nil, err
	}
	if spec.Seed, err = b.seed(p, job); err != nil {
		return nil, err
	}
	instance, err := p.Boot(ctx, spec)
	if err == nil {
		err = b.join(ctx, p, job.Box, instance.Boot, wantsNetwork)
	}
	if err == nil {
		err = b.installPackages(ctx, p, job, instance.Boot)
	}
	return &events.BoxBooted{Boot: instance.Boot, Image: cmp.Or(instance.Image, spec.Image), Notes: instance.Notes}, err
}

// resume looks first, because Boot would put an empty box in the place of one that is gone.
func (b *Boxes) resume(ctx context.Context, p provider.Provider, row box.Box) (events.Payload, error) {
	status, err := p.Probe(ctx, refOf(row))
	switch {
	case err != nil:
		return asFinding(nil, err)
	case status.State == provider.Asleep:
		var instance provider.Instance
		var spec provider.Spec
		if spec, err = b.bootSpec(row); err == nil {
			instance, err = p.Boot(ctx, spec)
		}
		status.Boot = instance.Boot
	case status.State == provider.Paused:
		err = p.Resume(ctx, refOf(row))
	}
	if err == nil {
		// A box that has work in it wakes even if it can have no network.
		err = b.join(ctx, p, row, status.Boot, false)
	}
	return &events.BoxResumed{Boot: status.Boot}, err
}
