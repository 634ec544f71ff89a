package workers

import (
	"context"
	"errors"
	"io"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// mover is a provider whose boxes and saved files can go to another node.
type mover interface {
	provider.Provider
	provider.Sleeper
	provider.Keeper
	local.Carrier
	local.Receiver
}

func (b *Boxes) moversOn(route events.Route, id string) (from, to mover, _ error) {
	var ends [2]mover
	for i, node := range []string{route.From, route.To} {
		p, err := b.providerOn(node, id)
		if err != nil {
			return nil, nil, err
		}
		if ends[i], _ = p.(mover); ends[i] == nil || !remote.Is[local.Receiver](p) {
			return nil, nil, cannot(p, "move files between nodes", "take them out with `berth cp`")
		}
	}
	return ends[0], ends[1], nil
}

// move leaves a box asleep on both nodes. It deletes nothing, so an attempt that is late or repeated can lose nothing.
func (b *Boxes) move(ctx context.Context, job box.Job) (events.Payload, error) {
	row, parcel := job.Box, job.Move.Parcel()
	from, to, err := b.moversOn(job.Move.Route, row.Spec.Provider)
	if err != nil {
		return nil, err
	}
	// The ledger's word that it sleeps is old if a waking was cut off.
	if err = from.Sleep(ctx, refOf(row)); err == nil {
		err = from.Snapshot(ctx, refOf(row), parcel)
	}
	if errors.Is(err, provider.ErrNoBox) {
		return &events.BoxGone{}, nil
	} else if err != nil {
		return nil, err
	}
	crashpoint.Reach("worker.move.packed")
	if err := copySaved(ctx, from, to, parcel, ""); err != nil {
		return nil, err
	}
	crashpoint.Reach("worker.move.copied")
	// Only a boot makes a box of saved files.
	spec, err := b.bootSpec(row)
	if err != nil {
		return nil, err
	}
	if err := copyImage(ctx, from, to, spec.Image); err != nil {
		return nil, err
	}
	if _, err := b.pull(ctx, to, job); err != nil {
		return nil, err
	}
	spec.Life, spec.Seed = job.Move.Life, provider.Seed{Saved: parcel, Last: true}
	instance, err := to.Boot(ctx, spec)
	if err != nil {
		return nil, err
	}
	crashpoint.Reach("worker.move.booted")
	return &events.BoxMoved{Route: job.Move.Route, Notes: instance.Notes}, to.Sleep(ctx, spec.Ref)
}

// carry copies saved files oldest first, so that marks go on sharing what they have in common.
func (b *Boxes) carry(ctx context.Context, job box.Job) error {
	latest := map[string]string{}
	for _, saved := range job.Saved {
		from, to, err := b.moversOn(job.Move.Route, saved.Provider)
		if err == nil {
			err = copyImage(ctx, from, to, saved.Image)
		}
		if err == nil {
			err = copySaved(ctx, from, to, saved.ID, latest[saved.Series])
		}
		if err != nil {
			return err
		}
		if saved.Series != "" {
			latest[saved.Series] = saved.ID
		}
	}
	return nil
}

func copySaved(ctx context.Context, from, to mover, name, earlier string) error {
	exportCtx, stop := context.WithCancel(ctx)
	defer stop()
	content, sink := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := from.ExportSaved(exportCtx, name, earlier, sink)
		exported <- err
		sink.CloseWithError(err)
	}()
	err := to.ReceiveSaved(ctx, name, earlier, content)
	select {
	case failure := <-exported: // which comes before its effect on the other side
		if err != nil && failure != nil {
			err = failure
		}
	default:
		stop()
		_ = content.Close()
		<-exported
	}
	switch {
	case errors.Is(err, provider.ErrNoSaved):
		return protocol.Errorf(protocol.CodeSnapshotNotFound, "delete it with `berth snapshots rm`", "its node no longer has the files of %s", name)
	case errors.Is(err, local.ErrTooDeep):
		return protocol.Errorf(protocol.CodeLimitReached, "delete those folders, or the snapshot", "%s has folders that nest too deeply to be copied", name)
	}
	return err
}

// copyImage gives a node an image that no registry has.
func copyImage(ctx context.Context, from, to mover, pinned string) error {
	if imager, can := remote.As[provider.Imager](to); can && SavedImage(pinned) != "" {
		if _, err := imager.Pull(ctx, provider.ImageSource{Name: pinned}, nil); protocol.CodeOf(err) != protocol.CodeImageNotFound {
			return err
		}
		// One that neither node has must not keep saved files from moving. Their boot says what it lacks.
		if err := copySaved(ctx, from, to, SavedImage(pinned), ""); protocol.CodeOf(err) != protocol.CodeSnapshotNotFound {
			return err
		}
	}
	return nil
}
