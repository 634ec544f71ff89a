package e2b

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/workers/provider"
)

// lookAgain is the wait between two looks for a sandbox whose create got no answer.
const lookAgain = time.Second

func (c *cloud) Boot(ctx context.Context, spec provider.Spec) (instance provider.Instance, _ error) {
	template, err := c.templateOf(spec.Config)
	if err == nil {
		err = c.admit(spec)
	}
	if err != nil {
		return instance, err
	}
	err = c.change(ctx, spec.Ref, func(b *box) error {
		err := b.boot(ctx, spec, template)
		// A refusal is final, and after one for a quota the box goes to another provider.
		if n := b.noted(); protocol.CodeOf(err) != "" && n.HalfMade {
			if failed := b.remove(ctx); failed != nil && protocol.CodeOf(failed) == "" {
				return failed
			}
		}
		instance.Boot = b.noted().Boot
		return err
	})
	if len(spec.Allow) > 0 {
		instance.Notes = []string{"E2B enforces its network rules, so they cannot be changed and its connections are not logged"}
	}
	return instance, err
}

func (b *box) boot(ctx context.Context, spec provider.Spec, template string) error {
	f, err := b.find(ctx)
	if errors.Is(err, provider.ErrNoBox) && b.noted().Doubt && b.noted().Sandbox == "" {
		f, err = b.awaitLate(ctx)
	}
	if errors.Is(err, provider.ErrNoBox) {
		f, err = b.create(ctx, f.account, spec, template)
	}
	if err == nil {
		err = b.wake(ctx, &f)
	}
	if err == nil {
		err = b.runGuest(ctx, f)
	}
	if err != nil || !b.noted().HalfMade {
		return err
	}
	return b.furnish(ctx, f, spec)
}

func (b *box) create(ctx context.Context, a account, spec provider.Spec, template string) (f found, err error) {
	if seed, err := b.cloud.openSeed(spec.Seed); err != nil {
		return f, err
	} else if seed != nil {
		_ = seed.Close()
	}
	if err := b.cloud.notes.addAccount(a.key.Account, a.box, true); err != nil {
		return f, err
	}
	// The doubt is on disk first, since a crash loses the answer too.
	inDoubt := b.noted().Doubt
	if err := b.amend(func(n *note) { *n = note{Key: a.fingerprint(), Doubt: true, HalfMade: true} }); err != nil {
		return f, err
	}
	b.unlink()
	f.account = a
	f.sandbox, err = a.create(ctx, template, b.marks(), spec.Allow)
	if err == nil {
		b.markRenewed()
		return f, b.amend(func(n *note) { n.Sandbox, n.Doubt = f.ID, inDoubt })
	}
	told, is := errors.AsType[*failure](err)
	if madeNothing := protocol.CodeOf(err) != "" || is && told.status/100 == 4 && told.status != http.StatusRequestTimeout; !madeNothing {
		if late, lookErr := b.find(ctx); lookErr == nil {
			return late, nil
		}
		return f, err
	}
	if answered(err, http.StatusBadRequest) || answered(err, http.StatusNotFound) {
		err = protocol.Errorf(protocol.CodeProviderFailed, "check config.template against the templates of your E2B account", "no sandbox was made: %v", told)
	}
	if !inDoubt {
		_ = b.amend(func(n *note) { *n = note{} }) // with it, a removal only looks once more
	}
	return f, err
}

// awaitLate gives a create that got no answer the time to land, before another is sent.
func (b *box) awaitLate(ctx context.Context) (found, error) {
	for end := time.Now().Add(b.cloud.settling); ; {
		if err := rest(ctx, min(lookAgain, b.cloud.settling), nil); err != nil {
			return found{}, err
		}
		if f, err := b.find(ctx); !errors.Is(err, provider.ErrNoBox) || time.Now().After(end) {
			return f, err
		}
	}
}

// furnish gives a new box its workspace. It can be repeated, since nothing else has run in the box.
func (b *box) furnish(ctx context.Context, f found, spec provider.Spec) error {
	guest := b.direct(f)
	defer guest.Close()
	if err := b.cloud.plant(ctx, guest, spec.Seed); err != nil {
		return err
	}
	if spec.Dir != "" {
		if _, err := guest.MakeFolder(ctx, provider.Place{Path: spec.Dir}); err != nil && protocol.CodeOf(err) != protocol.CodeFileExists {
			return err
		}
	}
	var origin string
	var err error
	if spec.Seed.Saved == "" { // or the workspace may soon be the only copy of that
		origin, err = b.workspaceDigest(ctx, guest)
	}
	if err != nil {
		return err
	}
	return b.amend(func(n *note) { n.HalfMade, n.Origin = false, origin })
}

// openSeed returns nil for a box that starts empty.
func (c *cloud) openSeed(seed provider.Seed) (*os.File, error) {
	switch {
	case seed.Saved != "":
		file, err := c.openSaved(seed.Saved)
		if errors.Is(err, provider.ErrNoSaved) {
			err = protocol.Errorf(protocol.CodeSnapshotNotFound, "`berth snapshots` lists what is kept", "provider %s no longer has that restore point", c.ID())
		}
		return file, err
	case seed.Archive != "":
		file, err := os.Open(seed.Archive)
		if errors.Is(err, fs.ErrNotExist) {
			err = protocol.Errorf(protocol.CodeUploadNotFound, "copy the folder in again", "the archive that the box starts from is gone")
		}
		return file, err
	}
	return nil, nil
}

func (c *cloud) plant(ctx context.Context, guest *client.Box, seed provider.Seed) error {
	archive, err := c.openSeed(seed)
	if archive == nil {
		return err
	}
	defer archive.Close()
	if err = guest.WriteTree(ctx, workspace, archive); protocol.CodeOf(err) == protocol.CodeFileRefused {
		// Without the guest's reason, which may name a file, since the error is stored in the clear.
		return protocol.Errorf(protocol.CodeFileRefused, "pack only files, folders and links that lie inside the folder", "the archive that the box starts from cannot be unpacked")
	}
	return err
}
