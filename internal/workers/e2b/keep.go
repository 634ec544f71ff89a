package e2b

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/workers/provider"
)

// maxWorkspace bounds what one box can put on this machine's disk.
const maxWorkspace = 8 << 30

// digestScript spares the download of a workspace that has not changed. A failure of tar gives a digest that no other has.
const digestScript = `cd ` + workspace + ` && names=$(ls -A) || exit
if [ -z "$names" ]; then echo empty; else { tar -cf - . || echo "$0"; } | sha256sum; fi`

// workspaceDigest returns "" if the sandbox cannot tell.
func (b *box) workspaceDigest(ctx context.Context, guest *client.Box) (string, error) {
	id := "digest-" + ident.New()
	if err := guest.Start(ctx, provider.Command{ID: id, Boot: b.noted().Boot, Dir: "/", Args: []string{"/bin/sh", "-c", digestScript, id}}); err != nil {
		return "", err
	}
	result, err := guest.Wait(ctx, id)
	if err == nil {
		err = guest.Forget(ctx, id)
	}
	digest := strings.TrimRight(string(result.Stdout.Head), " -\n")
	if result.ExitCode != 0 || !isName(digest, "") {
		digest = ""
	}
	return digest, err
}

// visit has the box run for as long as use takes, since nothing can read the files of a paused sandbox.
func (b *box) visit(ctx context.Context, use func(guest *client.Box) error) (leave func() error, err error) {
	leave = func() error { return nil }
	f, err := b.find(ctx)
	if err != nil {
		return leave, err
	}
	if n := b.noted(); f.isPaused() {
		b.setVisited(true)
		leave = func() error {
			defer b.setVisited(false)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callLimit)
			defer cancel()
			return b.stop(ctx, f, n.stoppedStatus().State)
		}
	}
	if err = b.unpause(ctx, &f); err == nil {
		err = b.runGuest(ctx, f)
	}
	if err != nil {
		return leave, err
	}
	guest := b.direct(f)
	defer guest.Close()
	return leave, use(guest)
}

func (b *box) setVisited(visited bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.visited = visited
}

func download(ctx context.Context, guest *client.Box, to io.Writer) error {
	archive, err := guest.ReadTree(ctx, workspace)
	if protocol.CodeOf(err) == protocol.CodeFileNotFound {
		return tar.NewWriter(to).Close()
	} else if err != nil {
		return err
	}
	defer archive.Close()
	size, err := io.Copy(to, io.LimitReader(archive, maxWorkspace+1))
	if size > maxWorkspace {
		return protocol.Errorf(protocol.CodeLimitReached, "take what you need with `berth cp`", "the workspace has more than %d GiB", maxWorkspace>>30)
	}
	return err
}

func (c *cloud) savedPath(name string) string { return filepath.Join(c.Dir, savedFolder, name+".tar") }

// partial ends the name of a restore point that is being written.
const partial = ".part"

func (c *cloud) RemoveKeeping(ctx context.Context, ref provider.Ref, name string) (kept bool, _ error) {
	if !isName(name, "-") {
		return false, protocol.Errorf(protocol.CodeInvalidRequest, "use lower-case letters, digits and hyphens", "no restore point can have that name")
	}
	exists := func() bool {
		_, err := os.Stat(c.savedPath(name))
		return err == nil
	}
	err := c.change(ctx, ref, func(b *box) error {
		if exists() {
			return b.remove(ctx)
		}
		leave, err := b.visit(ctx, func(guest *client.Box) error { return b.keep(ctx, guest, c.savedPath(name)) })
		if err == nil || errors.Is(err, provider.ErrNoBox) {
			defer b.setVisited(false)
			return b.remove(ctx)
		}
		_ = leave() // or its lease ends
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if refusal, is := errors.AsType[*protocol.Error](err); is {
			return protocol.Errorf(protocol.CodeRestorePointFailed, refusal.Remedy+"; `berth rm --purge` gives the workspace up",
				"the workspace cannot be fetched from E2B: %s", refusal.Message)
		}
		return err
	})
	return exists(), err
}

func (b *box) keep(ctx context.Context, guest *client.Box, path string) error {
	if origin := b.noted().Origin; origin != "" {
		if digest, err := b.workspaceDigest(ctx, guest); err != nil || digest == origin {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path+partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(path + partial)
	if err = download(ctx, guest, file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(path+partial, path)
	}
	if err != nil {
		return err
	}
	return hostfs.SyncDir(filepath.Dir(path))
}

// ReadWorkspace fetches all before it returns, so that a slow reader keeps no paused box running.
func (c *cloud) ReadWorkspace(ctx context.Context, ref provider.Ref) (io.ReadCloser, error) {
	file, err := os.CreateTemp("", "berth-workspace-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // where an open file can lose its name, a crash leaves nothing
	spooled := spool{file}
	err = c.change(ctx, ref, func(b *box) error {
		leave, err := b.visit(ctx, func(guest *client.Box) error { return download(ctx, guest, file) })
		return errors.Join(err, leave())
	})
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = spooled.Close()
		return nil, err
	}
	return spooled, nil
}

type spool struct{ *os.File }

func (s spool) Close() error { return errors.Join(s.File.Close(), erase(s.Name())) }

func (c *cloud) Snapshot(context.Context, provider.Ref, string) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, "build a template on E2B and name it in config.template, or move files with `berth cp`",
		"provider %s cannot take snapshots", c.ID())
}

func (c *cloud) openSaved(name string) (*os.File, error) {
	if !isName(name, "-") {
		return nil, provider.ErrNoSaved
	}
	file, err := os.Open(c.savedPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		err = provider.ErrNoSaved
	}
	return file, err
}

func (c *cloud) ReadSaved(_ context.Context, name string) (io.ReadCloser, error) {
	file, err := c.openSaved(name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (c *cloud) DeleteSaved(_ context.Context, name string) error {
	if !isName(name, "-") {
		return nil
	}
	return errors.Join(erase(c.savedPath(name)+partial), erase(c.savedPath(name)))
}
