package docker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/errand"
	"github.com/berthworks/berth/workers/provider"
)

const snapshotRepository = "berth-snapshot"

var errNotWhole = errors.New("the box is still being made, or is being removed")

// saved is a snapshot or a restore point. It has a volume, and a snapshot an image too. It exists from the instant at
// which it has a holder: a container that never runs.
type saved string

func (s saved) tag() string  { return digestOf(string(s)) }
func (s saved) name() string { return "berth-saved." + s.tag() }

func (s saved) volume(at string, readOnly bool) mount {
	return mount{
		Type: "volume", Source: s.name(), Target: at, ReadOnly: readOnly,
		VolumeOptions: &volumeOptions{NoCopy: true, Labels: map[string]string{"berth.saved": string(s)}},
	}
}

// withSaved calls act with the name locked. A box's lock comes first.
func (p *docker) withSaved(ctx context.Context, name string, act func(s saved, exists bool) error) error {
	return p.locks.Hold(ctx, saved(name).name(), func() error {
		_, err := p.inspect(ctx, saved(name).name())
		if unlessMissing(err) != nil {
			return err
		}
		return act(saved(name), err == nil)
	})
}

// save copies a box's files while they hold still.
func (p *docker) save(ctx context.Context, b box, s saved, kind errand.Kind, volumes ...string) (kept bool, err error) {
	guest, err := p.currentGuest(ctx)
	if err == nil {
		err = p.noteMade(s.name())
	}
	if err != nil {
		return false, err
	}
	outcome, err := p.write(ctx, b, guest, append(b.files(volumes...), s.volume(errand.Saved, false)), errand.Errand{Kind: kind}, nil)
	return outcome.Kept, err
}

func (p *docker) hold(ctx context.Context, s saved, image string, labels map[string]string) error {
	r := newRecipe(image, s.volume(errand.Saved, true), nil)
	r.Labels = labels
	return p.create(ctx, s.name(), r)
}

func (p *docker) RemoveKeeping(ctx context.Context, ref provider.Ref, name string) (kept bool, err error) {
	b := box(ref)
	err = p.locks.Hold(ctx, b.name(), func() error {
		return p.withSaved(ctx, name, func(s saved, exists bool) error {
			kept = exists
			err := p.stop(ctx, b)
			if errors.Is(err, provider.ErrNoBox) {
				return nil
			} else if err == nil && !exists {
				kept, err = p.keep(ctx, b, s)
			}
			if err != nil {
				return err
			}
			return p.remove(ctx, b)
		})
	})
	if err != nil && p.isMade(saved(name).name()) { // by an earlier call, of which only the daemon knows the outcome
		return kept, err
	}
	return kept, p.afterRemoval(b.name(), err)
}

func (p *docker) keep(ctx context.Context, b box, s saved) (bool, error) {
	kept, err := p.save(ctx, b, s, errand.Keep, chore.Workspace)
	if kept && err == nil {
		return true, p.hold(ctx, s, emptyImage, nil)
	}
	switch err = cmp.Or(err, p.afterRemoval(s.name(), p.deleteSaved(ctx, s))); {
	case err == nil || ctx.Err() != nil || errors.Is(err, errNoDaemon):
		return false, err
	default:
		return false, protocol.Errorf(protocol.CodeRestorePointFailed, "make room on Docker's disk, or remove the box with --purge", "the workspace cannot be kept: %v", err)
	}
}

func (p *docker) owesThaw(b box) bool {
	_, err := os.Stat(p.note(b, thawNote))
	return err == nil
}

func (p *docker) Snapshot(ctx context.Context, ref provider.Ref, name string) error {
	b := box(ref)
	return p.locks.Hold(ctx, b.name(), func() error {
		c, err := p.whole(ctx, b)
		if err != nil {
			return err
		}
		err = p.withSaved(ctx, name, func(s saved, exists bool) error {
			if exists {
				return nil
			}
			if c.State.Running && !c.State.Paused {
				if err := os.WriteFile(p.note(b, thawNote), nil, 0o600); err != nil {
					return err
				}
				if err := p.freeze(ctx, b, c, true); err != nil {
					return err
				}
			}
			return p.snapshot(ctx, b, c, s)
		})
		if !p.owesThaw(b) {
			return err
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoLimit)
		defer cancel()
		c, thawErr := p.inspectSettled(ctx, b)
		if thawErr == nil {
			thawErr = p.setPaused(ctx, b, c, false)
		}
		return cmp.Or(err, thawErr)
	})
}

// whole returns the container of a box in any state.
func (p *docker) whole(ctx context.Context, b box) (container, error) {
	c, err := p.running(ctx, b)
	if c.ID != "" {
		return c, nil
	} else if errors.Is(err, provider.ErrAsleep) {
		err = errNotWhole
	}
	return c, err
}

func (p *docker) snapshot(ctx context.Context, b box, c container, s saved) error {
	volumes := []string{chore.Workspace, chore.Home}
	if c.hasUserHome() {
		volumes = append(volumes, chore.UserHome)
	}
	if err := p.deleteSaved(ctx, s); err != nil {
		return err
	}
	if _, err := p.save(ctx, b, s, errand.Copy, volumes...); err != nil {
		return err
	}
	image, err := p.commit(ctx, c, snapshotRepository, s.tag(), string(s))
	if err != nil {
		return err
	}
	return p.hold(ctx, s, image, map[string]string{labelImage: c.Config.Labels[labelImage], labelUserHome: c.Config.Labels[labelUserHome]})
}

func (p *docker) DeleteSaved(ctx context.Context, name string) error {
	return p.afterRemoval(saved(name).name(), p.withSaved(ctx, name, func(s saved, _ bool) error { return p.deleteSaved(ctx, s) }))
}

func (p *docker) deleteSaved(ctx context.Context, s saved) error {
	// Its holder, its readers, and any errand that a crash has left at it.
	if err := p.removeListed(ctx, filter("volume", s.name())); err != nil {
		return err
	}
	// While boxes use the image it only loses its name, and goes with the last of them.
	if err := unlessMissing(p.do(ctx, "DELETE /images/"+snapshotRepository+":"+s.tag()+"?force=1", nil, nil)); err != nil {
		return err
	}
	return unlessMissing(p.do(ctx, "DELETE /volumes/"+s.name(), nil, nil))
}

// collectSystem deletes the image of a deleted snapshot, unless something still needs it.
func (p *docker) collectSystem(ctx context.Context, id string) {
	if i, err := p.image(ctx, id); err == nil && i.Config.Labels[labelSnapshot] != "" && len(i.RepoTags) == 0 {
		_ = p.do(ctx, "DELETE /images/"+id, nil, nil)
	}
}

func (p *docker) ReadWorkspace(ctx context.Context, ref provider.Ref) (archive io.ReadCloser, err error) {
	b := box(ref)
	err = p.locks.Hold(ctx, b.name(), func() error {
		if _, err = p.whole(ctx, b); err == nil {
			archive, err = p.pack(ctx, b.name(), b.files(chore.Workspace))
		}
		return err
	})
	return archive, err
}

func (p *docker) ReadSaved(ctx context.Context, name string) (archive io.ReadCloser, err error) {
	err = p.withSaved(ctx, name, func(s saved, exists bool) error {
		if !exists {
			return provider.ErrNoSaved
		}
		archive, err = p.pack(ctx, s.name(), []mount{s.volume(errand.Files, true)})
		return err
	})
	return archive, err
}
