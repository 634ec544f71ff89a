package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/errand"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

// writerSuffix ends the name of the one errand that may write for a box.
const writerSuffix = "-writer"

// files are a box's volumes as an errand has them.
func (b box) files(kinds ...string) []mount {
	mounts := []mount{b.volume(originVolume, errand.Files)}
	for _, kind := range kinds {
		mounts = append(mounts, b.volume(kind, errand.Files+"/"+kind))
	}
	return mounts
}

// runner is a container that waits for its errand.
type runner struct {
	*pipe
	p    *docker
	name string
}

func (p *docker) newRunner(ctx context.Context, name string, guest mount, mounts []mount) (*runner, error) {
	r := newRecipe(emptyImage, guest, []string{errand.Flag}, "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID")
	r.OpenStdin, r.StdinOnce, r.HostConfig.ReadonlyRootfs, r.HostConfig.IpcMode = true, true, true, "none"
	r.HostConfig.Mounts = append(r.HostConfig.Mounts, mounts...)
	run := &runner{p: p, name: name}
	err := p.create(ctx, name, r)
	if err == nil {
		run.pipe, err = p.hijack(ctx, "POST /containers/"+name+"/attach?stream=1&stdin=1&stdout=1", nil)
	}
	if err == nil {
		err = p.do(ctx, "POST /containers/"+name+"/start", nil, nil)
	}
	if err != nil {
		return nil, errors.Join(err, run.end(ctx))
	}
	return run, nil
}

func (r *runner) end(ctx context.Context) error {
	if r.pipe != nil {
		_ = r.Close()
	}
	return r.p.discard(ctx, r.name)
}

// do ends the runner too. In may be nil.
func (r *runner) do(ctx context.Context, e errand.Errand, in io.Reader, out io.Writer) (outcome errand.Outcome, err error) {
	defer context.AfterFunc(ctx, func() { _ = r.Close() })()
	request, err := wire.Encode(e, wire.MaxRequest)
	go func() {
		body := wire.BodyWriter{To: r}
		_, err := r.Write(request)
		if in != nil && err == nil {
			_, err = io.Copy(body, in)
		}
		if err != nil || body.End() != nil {
			_ = r.Close()
		}
	}()
	if _, readErr := io.Copy(out, &wire.BodyReader{From: r}); err == nil && (readErr != nil || wire.Read(r, &outcome, wire.MaxReply) != nil) {
		err = cmp.Or(ctx.Err(), errors.New("the work on the box's files was cut off"))
	}
	if err = cmp.Or(err, r.end(ctx)); err != nil {
		return outcome, err
	}
	switch outcome.Failure {
	case "":
		return outcome, nil
	case errand.DiskFull:
		return outcome, protocol.Errorf(protocol.CodeDiskFull, "remove boxes with `berth rm --purge`, or give Docker more room", "Docker's disk is full")
	case errand.BadArchive:
		return outcome, protocol.Errorf(protocol.CodeFileRefused, "send a whole tar archive of files, folders and links, each named once and within the folder",
			"the archive for the box's workspace is malformed, or holds something that is not allowed")
	case errand.BadPlace:
		return outcome, protocol.Errorf(protocol.CodeCannotEnforce, "choose another place in the box",
			"a mount or the working folder cannot be made in the workspace: %s", wire.Printable(outcome.Reason))
	}
	return outcome, fmt.Errorf("work on the box's files: %s", wire.Printable(outcome.Reason))
}

// write is called with the box locked.
func (p *docker) write(ctx context.Context, b box, guest mount, mounts []mount, e errand.Errand, in io.Reader) (errand.Outcome, error) {
	if err := p.removeContainer(ctx, b.name()+writerSuffix); err != nil {
		return errand.Outcome{}, err
	}
	r, err := p.newRunner(ctx, b.name()+writerSuffix, guest, mounts)
	if err != nil {
		return errand.Outcome{}, err
	}
	return r.do(ctx, e, in, io.Discard)
}

// pack is called with the owner locked. A slow reader holds up no removal, and its archive fails instead.
func (p *docker) pack(ctx context.Context, owner string, mounts []mount) (io.ReadCloser, error) {
	guest, err := p.currentGuest(ctx)
	if err != nil {
		return nil, err
	}
	r, err := p.newRunner(ctx, owner+"-reader-"+rand.Text()[:8], guest, mounts)
	if err != nil {
		return nil, err
	}
	archive, feed := io.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
		_, err := r.do(ctx, errand.Errand{Kind: errand.Pack}, nil, feed)
		feed.CloseWithError(err)
	}()
	return archive, nil
}

// currentGuest takes a daemon that is away for a passing fault.
func (p *docker) currentGuest(ctx context.Context) (mount, error) {
	d, err := p.info(ctx)
	if err != nil {
		return mount{}, err
	}
	return p.guest(ctx, d)
}

// prepare gives a new box's volumes what they start with, and returns the holder of the saved files if they come from those.
func (p *docker) prepare(ctx context.Context, pl plan, guest mount) (from container, err error) {
	e := errand.Errand{Kind: errand.Prepare, User: pl.User != ""}
	for _, place := range pl.places {
		if within("/workspace", place.At) {
			e.Places = append(e.Places, place)
		}
	}
	if pl.Seed == (provider.Seed{}) && !e.User && len(e.Places) == 0 {
		return from, nil
	}
	var in io.Reader
	var gone error
	mounts := append(pl.box.files(chore.Workspace, chore.Home), pl.box.volume(chore.Workspace, "/workspace"))
	if pl.Seed.Archive != "" {
		archive, err := os.Open(pl.Seed.Archive)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			gone = protocol.Errorf(protocol.CodeUploadNotFound, "copy the folder in again", "the files for the box's workspace are gone")
		case err != nil:
			return from, err
		default:
			defer archive.Close()
			e.Seed, in = errand.FromBody, archive
		}
	} else if s := saved(pl.Seed.Saved); s != "" {
		if from, err = p.inspect(ctx, s.name()); isMissing(err) {
			gone = protocol.Errorf(protocol.CodeSnapshotNotFound, "start from another, or from nothing", "the box's snapshot or restore point is gone")
		} else if err != nil {
			return from, err
		} else {
			e.Seed, e.OnlyCopy, mounts = errand.FromSaved, pl.Seed.Last, append(mounts, s.volume(errand.Saved, true))
		}
	}
	if gone != nil {
		e.Seed = errand.Gone
	}
	if e.User || from.hasUserHome() {
		mounts = slices.Concat(mounts, pl.box.files(chore.UserHome)[1:])
	}
	outcome, err := p.write(ctx, pl.box, guest, mounts, e, in)
	if outcome.Failure == errand.SeedGone {
		err = cmp.Or(gone, err)
	}
	return from, err
}
