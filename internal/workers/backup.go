package workers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// Carriers lists the providers whose snapshots and restore points travel in a backup.
func (b *Boxes) Carriers() []string {
	if b.host.network.leaders.inFleet.Load() {
		return []string{local.ID} // which a silent node may have, even if no other does
	}
	if _, carries := b.host.providers[local.ID].(local.Carrier); carries {
		return []string{local.ID}
	}
	return nil
}

// ExportSaved writes a snapshot or a restore point of one of the Carriers. What no second try would bring is backup.Lost,
// and so is what a silent node has, which must not keep the rest from being backed up.
func (b *Boxes) ExportSaved(ctx context.Context, saved box.Saved, earlier string, to io.Writer) error {
	p, err := b.providerOn(saved.Node, saved.Provider)
	if protocol.CodeOf(err) == protocol.CodeNodeSilent {
		return backup.Lost("its node, " + saved.Node + ", could not be reached")
	}
	carrier, carries := remote.As[local.Carrier](p)
	if err != nil || !carries {
		return backup.Lost("its node, " + saved.Node + ", cannot hand it over")
	}
	switch err := carrier.ExportSaved(ctx, saved.ID, earlier, to); {
	case errors.Is(err, provider.ErrNoSaved), errors.Is(err, local.ErrTooDeep):
		return backup.Lost(err.Error())
	case errors.Is(err, nodelink.ErrCut):
		return backup.Lost("the link to its node, " + saved.Node + ", was cut")
	case err != nil:
		return fmt.Errorf("copying %s: %w", saved.ID, err)
	}
	return nil
}

// ImportSaved undoes ExportSaved. It flushes nothing.
func (h *Host) ImportSaved(ctx context.Context, name string, from io.Reader) error {
	carrier, carries := h.providers[local.ID].(local.Carrier)
	if !carries {
		return protocol.Errorf(protocol.CodeIsolationUnavailable, "restore it on Linux", "the backup holds files of local boxes, which this machine cannot have")
	}
	switch err := carrier.ImportSaved(ctx, name, from); {
	case errors.Is(err, local.ErrMalformed), errors.Is(err, fs.ErrExist):
		return backup.Damaged("the files of %s are malformed, or there twice", name)
	case err != nil:
		return fmt.Errorf("unpacking %s: %w", name, err)
	}
	return nil
}

// DeleteImported deletes one thing that ImportSaved has made or begun, or with no name all of them.
func (h *Host) DeleteImported(ctx context.Context, name string) error {
	carrier, carries := h.providers[local.ID].(local.Carrier)
	switch {
	case !carries:
		return nil
	case name == "":
		return carrier.DeleteAllSaved(ctx)
	}
	return h.providers[local.ID].(provider.Keeper).DeleteSaved(ctx, name)
}
