package changes

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	// filesRepository holds the changed files, and no object that came from the box.
	filesRepository = "files"
	// nobody commits where the user is not known to git.
	nobody = "berth <berth@localhost>"
)

// Patch writes the changes in the form that `git apply` takes. For a sub-folder of a repository the paths start at the
// repository's top, since git passes over any others in silence.
func (w *Work) Patch(out io.Writer) error {
	args, err := w.diffCommand("--patch", "--binary")
	if err != nil {
		return err
	}
	return w.git(filesRepository).Stream(nil, out, args...)
}

// CountLines fills in the figures of Files.
func (w *Work) CountLines() error {
	args, err := w.diffCommand("--numstat", "-z")
	if err != nil {
		return err
	}
	records, err := w.git(filesRepository).Records("", args...)
	for _, record := range records {
		insertions, rest, _ := strings.Cut(record, "\t")
		deletions, name, _ := strings.Cut(rest, "\t")
		if i, found := w.find(strings.TrimPrefix(name, w.prefix())); found {
			f := &w.Files[i]
			f.Binary = insertions == "-"
			f.Insertions, _ = strconv.Atoi(insertions)
			f.Deletions, _ = strconv.Atoi(deletions)
		}
	}
	return coded(err)
}

// find returns a path's place in Files.
func (w *Work) find(name string) (int, bool) {
	return slices.BinarySearchFunc(w.Files, name, func(f File, name string) int { return strings.Compare(f.Path, name) })
}

// diffCommand gives git both sides, if it lacks them, and returns the command that compares them.
func (w *Work) diffCommand(options ...string) ([]string, error) {
	if w.trees == nil {
		if err := w.scratch.Init(filesRepository, cmp.Or(w.targetFormat(), w.history.start.format, "sha1")); err != nil {
			return nil, coded(err)
		}
		var trees []string
		for i, side := range []*snapshot{w.start, w.now} {
			d := draft{author: nobody + " 0 +0000", committer: nobody + " 0 +0000", edits: map[string]file{}}
			for _, changed := range w.Files {
				if f := side.files[changed.Path]; f.exists() {
					d.edits[w.prefix()+changed.Path] = f
				}
			}
			id, err := w.commit(w.git(filesRepository), strconv.Itoa(i), d)
			if err != nil {
				return nil, coded(err)
			}
			trees = append(trees, id)
		}
		w.trees = trees
	}
	return slices.Concat([]string{"-c", "core.quotePath=false", "diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"}, options, w.trees), nil
}
