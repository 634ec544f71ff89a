package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/worktree/git"
)

var errFilesOnly = errors.New("the repository was not read")

// Edit is a change to one path of a workspace.
type Edit struct {
	Path         string
	Was, Becomes Entry
	Content      io.Reader // until the Work is closed
}

// Entry is what a path holds. The zero value is nothing.
type Entry struct {
	Mode   fs.FileMode
	Size   int64
	SHA256 [32]byte
}

func (f file) entry() Entry {
	return Entry{map[string]fs.FileMode{modeFile: 0o644, modeExecutable: 0o755, modeLink: fs.ModeSymlink}[f.mode], f.size, f.sum}
}

// LoadFiles is Load for work that goes to another box. It reads no commits, and keeps its temporary folder inside parent.
func LoadFiles(ctx context.Context, parent string, from Source) (*Work, error) {
	scratch, err := git.NewScratch(parent)
	if err != nil {
		return nil, coded(err)
	}
	w := &Work{ctx: ctx, box: from.Box, scratch: scratch, history: history{err: errFilesOnly}}
	if err := w.loadFiles(from); err != nil {
		return nil, errors.Join(coded(err), w.Close())
	}
	return w, nil
}

func (w *Work) filesOnly() bool { return errors.Is(w.history.err, errFilesOnly) }

func (w *Work) loadFiles(from Source) error {
	if err := w.readBoth(from); err != nil {
		return err
	}
	if !maps.Equal(w.start.git, w.now.git) || !maps.Equal(w.start.nested, w.now.nested) {
		w.leave("commits, branches and settings of git stay in box %s; `berth apply` brings those to your own repository", w.box)
	}
	return errors.Join(w.scratch.Init(historyRepository, "sha1"), w.compare())
}

// MergeInto returns the edits that give another workspace this work too, and leaves in Files only what those change.
func (w *Work) MergeInto(workspace func() (io.ReadCloser, error)) (edits []Edit, err error) {
	ours, err := w.read(workspace, false)
	if err == nil {
		err = w.leaveIgnored(ours)
	}
	if err != nil {
		return nil, coded(err)
	}
	var conflicts []string
	var changed []File
	result := maps.Clone(ours.files)
	for _, f := range w.Files {
		merged, err := merger{Work: w}.reconcile(w.start.files[f.Path], ours.files[f.Path], w.now.files[f.Path])
		if why, conflicting := errors.AsType[conflict](err); conflicting {
			conflicts = append(conflicts, fmt.Sprintf("%.200q (%s)", f.Path, why))
		} else if err = errors.Join(err, w.ctx.Err()); err != nil {
			return nil, coded(err)
		} else if merged != ours.files[f.Path] {
			content := io.NewSectionReader(w.spool.file, w.spool.offsets[merged.sum], merged.size)
			edits, changed = append(edits, Edit{f.Path, ours.files[f.Path].entry(), merged.entry(), content}), append(changed, f)
			result[f.Path] = merged
		}
	}
	if conflicts = append(conflicts, clashes(result)...); len(conflicts) > 0 {
		return nil, protocol.Errorf(protocol.CodeApplyConflict, "nothing was changed; make those files agree in one of the two boxes, and apply again",
			"the edits in box %s conflict with the origin's: %s", w.box, andMore(conflicts[:min(len(conflicts), maxNamed)], len(conflicts)))
	}
	w.Files = changed
	for _, folder := range slices.Sorted(maps.Keys(ours.folders)) {
		if w.start.folders[folder] && !w.now.folders[folder] && !forbidden(folder, file{}) || result[folder].exists() {
			edits = append(edits, Edit{Path: folder, Was: Entry{Mode: fs.ModeDir}})
		}
	}
	return edits, nil
}

// leaveIgnored drops the changes to ignored files that the other workspace lacks, as an earlier merge has left them out.
func (w *Work) leaveIgnored(ours *snapshot) error {
	var lacking []string
	for _, f := range w.Files {
		if f.Status == "modified" && !ours.files[f.Path].exists() {
			lacking = append(lacking, f.Path)
		}
	}
	ignored, err := w.ignored(lacking)
	w.Files, w.Ignored = slices.DeleteFunc(w.Files, func(f File) bool { return ignored[f.Path] }), w.Ignored+len(ignored)
	return err
}

// clashes names the paths that would have to be both a file and a folder.
func clashes(files map[string]file) []string {
	found := map[string]bool{}
	for name, f := range files {
		for parent := range parents(name) {
			if f.exists() && files[parent].exists() {
				found[fmt.Sprintf("%.200q (a file on one side, a folder on the other)", parent)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}
