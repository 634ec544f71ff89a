package workers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/internal/local"
	"github.com/berthworks/berth/workers/provider"
)

// Carriers lists the providers whose snapshots and restore points travel in a backup.
func (b *Boxes) Carriers() []string {
	return slices.DeleteFunc(b.ProviderIDs(b.node), func(id string) bool {
		_, carries := b.host.providers[id].(local.Carrier)
		return !carries
	})
}

// ExportSaved writes a snapshot or a restore point of one of the Carriers. What no second try would bring is backup.Lost.
func (b *Boxes) ExportSaved(ctx context.Context, saved box.Saved, earlier string, to io.Writer) error {
	err := b.host.providers[saved.Provider].(local.Carrier).ExportSaved(ctx, saved.ID, earlier, to)
	if errors.Is(err, provider.ErrNoSaved) || errors.Is(err, local.ErrTooDeep) {
		return backup.Lost(err.Error())
	} else if err != nil {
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
