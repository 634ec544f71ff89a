package workers

import (
	"context"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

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
