package workers

import (
	"context"
	"errors"
	"io"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

func keeperOf(p provider.Provider) (provider.Keeper, error) {
	if keeper, can := remote.As[provider.Keeper](p); can {
		return keeper, nil
	}
	return nil, cannot(p, "keep a box's files", "move files with `berth cp`")
}

func remove(ctx context.Context, p provider.Provider, job box.Job) (events.Payload, error) {
	row := job.Box
	keeper, keeps := remote.As[provider.Keeper](p)
	name, removed := row.RestorePointName(), &events.BoxRemoved{}
	if crashpoint.Planted("skipped-removal") {
		return removed, nil
	}
	if keeps && row.KeepsWork() {
		if sleeper, sleeps := remote.As[provider.Sleeper](p); sleeps && job.HoldsOnlyCopy() {
			err := sleeper.Sleep(ctx, refOf(row))
			if err == nil {
				err = keeper.Snapshot(ctx, refOf(row), name)
			}
			// A provider that takes no snapshots counts such a workspace as changed.
			if err != nil && !errors.Is(err, provider.ErrNoBox) && protocol.CodeOf(err) != protocol.CodeCannotEnforce {
				return nil, err
			}
		}
		kept, err := keeper.RemoveKeeping(ctx, refOf(row), name)
		if kept {
			removed.RestorePoint = name
		}
		return removed, err
	}
	err := p.Remove(ctx, refOf(row))
	if keeps && err == nil {
		err = keeper.DeleteSaved(ctx, name) // which an attempt before the purge may have made
	}
	return removed, err
}

func (b *Boxes) cleanUp(ctx context.Context, litter box.Cleanup) error {
	if litter.Kind == events.LitterUpload {
		return b.deleteUpload(litter.ID)
	}
	node, done := b.cleanerOf(litter)
	defer done()
	p, err := b.providerOn(node, litter.Provider)
	if err != nil {
		return err
	}
	if litter.Kind == events.LitterBox {
		ref := provider.Ref{Box: litter.ID, Installation: litter.Installation, Incarnation: litter.Incarnation, Life: litter.Life}
		defer b.leave(litter.Node, ref)
		return p.Remove(ctx, ref)
	}
	if keeper, keeps := remote.As[provider.Keeper](p); keeps {
		return keeper.DeleteSaved(ctx, litter.ID)
	}
	return nil
}

func (b *Boxes) seed(p provider.Provider, job box.Job) (seed provider.Seed, err error) {
	switch upload := job.Box.Spec.Upload; {
	case job.Snapshot != nil:
		seed = provider.Seed{Saved: job.Snapshot.ID, Last: job.TakesFiles}
	case upload != "":
		if seed.Archive, err = b.localUpload(upload); err != nil {
			return seed, err
		}
	default:
		return seed, nil
	}
	_, err = keeperOf(p)
	return seed, err
}

// ReadWorkspace returns a box's workspace as a tar archive, or that of the restore point with that id if one is given.
func (b *Boxes) ReadWorkspace(ctx context.Context, row box.Box, restorePoint string) (io.ReadCloser, error) {
	p, err := b.providerOf(row)
	if err != nil {
		return nil, err
	}
	keeper, err := keeperOf(p)
	switch {
	case err != nil:
		return nil, err
	case restorePoint != "":
		return keeper.ReadSaved(ctx, restorePoint)
	}
	return keeper.ReadWorkspace(ctx, refOf(row))
}

func snapshot(ctx context.Context, p provider.Provider, job box.Job) (events.Payload, error) {
	keeper, err := keeperOf(p)
	if err != nil {
		return nil, err
	}
	ref, name := refOf(job.Box), job.Snapshot.ID
	marker, marks := remote.As[provider.Marker](p)
	if !marks || job.Snapshot.Purpose == "" {
		return asFinding(&events.SnapshotSaved{}, keeper.Snapshot(ctx, ref, name))
	}
	if job.EarlierMark != "" && job.Snapshot.Purpose == events.SnapshotMark {
		unchanged, err := marker.Unchanged(ctx, ref, job.EarlierMark)
		if unchanged {
			err = keeper.DeleteSaved(ctx, name) // which an attempt before this one may have begun
		}
		if unchanged || err != nil {
			return asFinding(&events.SnapshotSaved{SameAs: job.EarlierMark}, err)
		}
	}
	return asFinding(&events.SnapshotSaved{}, marker.Mark(ctx, ref, name, job.EarlierMark))
}

// Edit changes a box's workspace without waking it.
func (b *Boxes) Edit(ctx context.Context, row box.Box, edits []provider.Edit) error {
	p, err := b.providerOf(row)
	if err != nil {
		return err
	}
	editor, can := remote.As[provider.Editor](p)
	if !can {
		return cannot(p, "merge edits into a box", "take them out with `berth diff`, and apply that patch in the box")
	}
	return editor.Edit(ctx, refOf(row), edits)
}
