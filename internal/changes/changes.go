// Package changes finds what a box did to its workspace, and brings that back as a patch, a branch or edited files.
//
//	work, err := changes.Load(ctx, changes.Source{Box: "fix", Dir: "/home/ana/project", Start: start, Workspace: workspace})
//	defer work.Close()
//	applied, err := work.Apply(changes.Request{Branch: "fix"})
//
// Neither archive is trusted, and neither is unpacked: the content of files goes into one spool. Of a box's repository
// only objects are copied, into a repository made here, and refs are parsed here. Git never sees the box's
// configuration, hooks, attributes, alternates or index.
package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/worktree/git"
)

// The limits, which docs/work.md states.
const (
	maxEntries      = 2_000_000 // in an archive
	maxArchiveBytes = 64 << 30
	maxNameBytes    = 256 << 20 // all the names in an archive together
	maxPathBytes    = 4096
	maxDepth        = 200
	maxFileBytes    = 1 << 30  // a changed file
	maxTextBytes    = 64 << 20 // a file of rules or refs that is parsed here
	maxListed       = 10_000   // commits in a Summary
	maxSideBranches = 100
	maxNamed        = 10 // files in a message
)

// Tests lower these.
var (
	maxPackBytes int64 = 16 << 30
	// maxObjectBytes bounds each of git's allocations, so an object may have a little less. Git streams a large file that is stored whole.
	maxObjectBytes int64 = 1536 << 20
)

func allocationLimit() string { return fmt.Sprint("GIT_ALLOC_LIMIT=", maxObjectBytes) }

// Source says where a box's work comes from.
type Source struct {
	// Box is what messages call the box.
	Box string
	// Dir is the folder on this machine that the work belongs to, if there is one.
	Dir string
	// Start and Workspace open tar archives of the workspace as it began and as it is. Each is called once.
	Start, Workspace func() (io.ReadCloser, error)
}

// Summary is what a box did.
type Summary struct {
	Files []File `json:"files"`
	// Commits is newest first, over all branches.
	Commits []Commit `json:"commits"`
	// Ignored counts the new files that ignore rules leave out.
	Ignored int      `json:"ignored"`
	Notes   []string `json:"notes,omitempty"`
}

// Work is a box's work, held in a temporary folder until Close.
type Work struct {
	Summary
	ctx        context.Context
	box, dir   string
	scratch    git.Scratch
	spool      *spool
	start, now *snapshot
	target     *target // nil if dir is in no repository
	history    history
	trees      []string // the changed files before and after, once git has them
	partial    bool     // some work can be neither shown nor applied
}

// Head returns the commit of the box's HEAD, or nothing.
func (w *Work) Head() string { return w.history.now.head }

// Load reads both archives and compares them.
func Load(ctx context.Context, from Source) (*Work, error) {
	scratch, err := git.NewScratch("")
	if err != nil {
		return nil, coded(err)
	}
	w := &Work{Summary: Summary{Files: []File{}, Commits: []Commit{}}, ctx: ctx, box: from.Box, dir: from.Dir, scratch: scratch}
	if err := w.load(from); err != nil {
		return nil, errors.Join(coded(err), w.Close())
	}
	return w, nil
}

func (w *Work) load(from Source) (err error) {
	if _, err := w.git("").Line("version"); err != nil {
		return err
	}
	if w.target, err = findTarget(w.ctx, w.dir); err != nil {
		return err
	}
	if err := w.readBoth(from); err != nil {
		return err
	}
	if err := w.readHistory(); err != nil {
		return err
	}
	return w.compare()
}

func (w *Work) readBoth(from Source) (err error) {
	if w.spool, err = newSpool(w.scratch.Path("spool")); err != nil {
		return err
	}
	if w.start, err = w.read(from.Start, true); err != nil {
		return err
	}
	w.now, err = w.read(from.Workspace, false)
	return err
}

// Close removes the temporary folder.
func (w *Work) Close() error {
	if w.spool != nil {
		_ = w.spool.file.Close() // nothing in it is kept
	}
	return coded(w.scratch.Remove())
}

// git runs in one of the repositories in the temporary folder.
func (w *Work) git(repository string) git.Runner {
	return git.Private(w.ctx, string(w.scratch)).With("GIT_DIR="+w.scratch.Path(repository), allocationLimit())
}

// leave notes work that cannot be brought back.
func (w *Work) leave(format string, args ...any) {
	w.Notes, w.partial = append(w.Notes, fmt.Sprintf(format, args...)), true
}

// named lists the first few of some paths.
func named(paths []string) string {
	var quoted []string
	for _, path := range paths[:min(len(paths), maxNamed)] {
		quoted = append(quoted, fmt.Sprintf("%.200q", path))
	}
	return andMore(quoted, len(paths))
}

func andMore(shown []string, all int) string {
	if all > len(shown) {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), all-len(shown))
	}
	return strings.Join(shown, ", ")
}

func tooMuch(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeLimitReached,
		"delete what is not needed in the box, or take the files out with `berth cp`; `berth undelete` revives a box that has ended", format, args...)
}

// coded gives a code to what went wrong with this machine's files.
func coded(err error) error {
	switch {
	case err == nil || protocol.CodeOf(err) != "" || errors.Is(err, context.Canceled):
		return err
	case reserve.IsNoSpace(err):
		return protocol.Errorf(protocol.CodeDiskFull, "free some space there; TMPDIR moves the temporary files to another disk", "%v", err)
	case errors.Is(err, fs.ErrNotExist):
		return protocol.Errorf(protocol.CodeFileNotFound, "check the path on this machine", "%v", err)
	}
	return protocol.Errorf(protocol.CodeFileRefused, "check the path on this machine, and its permissions", "%v", err)
}
