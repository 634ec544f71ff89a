package errand

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	workspace = Files + "/" + chore.Workspace
	userHome  = Files + "/" + chore.UserHome
	// seeding is there while the files are half made, and holds the archive.
	seeding = Files + "/seeding"
)

// Run does the errand that comes on standard input.
func Run() error {
	var e Errand
	in, out := bufio.NewReader(os.Stdin), bufio.NewWriterSize(os.Stdout, 64<<10)
	if err := wire.Read(in, &e, wire.MaxRequest); err != nil {
		return err
	}
	unix.Umask(0)
	body, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, &wire.BodyReader{From: in})
		_ = feed.CloseWithError(err)
		_, _ = io.Copy(io.Discard, in)
		unix.Exit(0)
	}()
	kept, err := e.do(context.Background(), body, wire.BodyWriter{To: out})
	_ = body.Close()
	outcome := explain(err)
	outcome.Kept = kept
	encoded, _ := wire.Encode(outcome, wire.MaxReply) // it is short
	_ = wire.BodyWriter{To: out}.End()                // the flush fails too
	if _, _ = out.Write(encoded); out.Flush() != nil {
		return io.ErrClosedPipe
	}
	// Docker drops what a slow reader has not taken once a container has ended.
	for {
		_ = unix.Pause()
	}
}

func explain(err error) (outcome Outcome) {
	outcome.Reason = tartree.ErrUnsteady.Error()
	errno, isErrno := errors.AsType[unix.Errno](err)
	if isErrno {
		outcome.Reason = errno.Error()
	}
	switch {
	case err == nil:
		return Outcome{}
	case errno == unix.ENOSPC || errno == unix.EDQUOT:
		outcome.Failure = DiskFull
	case errors.Is(err, tartree.ErrBadArchive):
		outcome.Failure = BadArchive
	case !errors.As(err, &outcome.Failure):
		outcome.Failure = Other
	}
	return outcome
}

func (e Errand) do(ctx context.Context, in io.Reader, out io.Writer) (kept bool, err error) {
	switch {
	case e.Kind == Prepare:
		return false, e.prepare(ctx, in)
	case e.Kind == Pack:
		return chore.New(chore.Pack, Files, "").Run(ctx, nil, out)
	case e.Kind == Keep && exists(seeding):
		return false, nil
	case e.Kind == Keep:
		if changed, err := chore.New(chore.Look, Files, "").Run(ctx, nil, nil); !changed || err != nil {
			return false, err
		}
	}
	if err := empty(Saved); err != nil {
		return false, err
	}
	if _, err := chore.New(chore.Copy, Files, Saved).Run(ctx, nil, nil); err != nil {
		return false, err
	}
	return true, hostfs.SyncVolume(Saved)
}

func (e Errand) prepare(ctx context.Context, in io.Reader) error {
	if exists(Files+"/"+chore.OriginFile) && !exists(seeding) {
		return nil
	}
	if e.Seed == Gone {
		return SeedGone
	}
	if e.Seed != "" {
		if err := e.seed(ctx, in); err != nil {
			return err
		}
	}
	origin := chore.Origin{Changed: e.OnlyCopy}
	if e.User {
		if err := e.handOver(); err != nil {
			return err
		}
	}
	for _, place := range e.Places {
		made, err := place.Make()
		if err != nil {
			return errors.Join(BadPlace, err)
		}
		for _, p := range made {
			placeholder := chore.Placeholder{Path: []byte(strings.TrimPrefix(p.At, "/workspace/"))}
			if p.LinkTo != "" {
				placeholder.LinkTo = []byte(p.LinkTo)
			}
			origin.Add([]chore.Placeholder{placeholder})
		}
	}
	if e.Seed == "" {
		return origin.Write(Files)
	}
	var err error
	if origin.Stamp, err = chore.Stamp(ctx, seeding); err == nil {
		err = origin.Write(Files)
	}
	if err == nil && e.OnlyCopy {
		err = hostfs.SyncVolume(Files)
	}
	if err != nil {
		return err
	}
	// A mark that came back after a power cut would have the box's work wiped.
	return errors.Join(os.Remove(seeding), hostfs.SyncDir(Files))
}

func (e Errand) seed(ctx context.Context, in io.Reader) error {
	archive, err := os.OpenFile(seeding, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := errors.Join(empty(workspace), empty(Files+"/"+chore.Home), empty(userHome)); err != nil {
		return err
	}
	if e.Seed == FromSaved {
		_, err := chore.New(chore.Copy, Saved, Files).Run(ctx, nil, nil)
		return err
	}
	if _, err = io.Copy(archive, in); err == nil {
		_, err = archive.Seek(0, io.SeekStart)
	}
	if err != nil {
		return err
	}
	return tartree.Fill(ctx, archive, workspace, func(write func() error) error { return write() })
}

// handOver leaves the owners within saved files as they were.
func (e Errand) handOver() error {
	give := func(path string) error { return os.Lchown(path, hosted.UserID, hosted.UserID) }
	if err := errors.Join(give(userHome), give(workspace)); err != nil || e.Seed != FromBody {
		return err
	}
	return filepath.WalkDir(workspace, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, give(path)) })
}

// exists takes a doubt for a yes.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func empty(folder string) error {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, hostfs.RemoveAll(folder, folder+"/"+entry.Name()))
	}
	return err
}
