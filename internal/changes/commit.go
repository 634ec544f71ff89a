package changes

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/internal/worktree/git"
)

// draft is a commit to be made.
type draft struct {
	parent            string // may be empty
	author, committer string
	message           string
	edits             map[string]file // none deletes
}

// commit makes a commit straight from the spool, so that no filter or conversion touches a byte.
func (w *Work) commit(repository git.Runner, ref string, d draft) (id string, err error) {
	stream, feed := io.Pipe()
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		feed.CloseWithError(w.feed(bufio.NewWriterSize(feed, 128<<10), ref, d))
	}()
	var answer strings.Builder
	// Without deltas and with light compression: the objects are packed again if they are kept.
	err = repository.Stream(stream, &answer, "-c", "core.compression=1", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done", "--depth=0")
	_ = stream.Close()
	<-fed
	return strings.TrimSpace(answer.String()), err
}

func (w *Work) feed(out *bufio.Writer, ref string, d draft) error {
	fmt.Fprintf(out, "commit refs/heads/%s\nmark :1\nauthor %s\ncommitter %s\ndata %d\n%s\n", ref, d.author, d.committer, len(d.message), d.message)
	if d.parent != "" {
		fmt.Fprintf(out, "from %s\n", d.parent)
	}
	// In this order a deleted file comes before the folder that takes its place.
	for _, name := range slices.Sorted(maps.Keys(d.edits)) {
		f := d.edits[name]
		if !f.exists() {
			fmt.Fprintf(out, "D %s\n", quoted(name))
			continue
		}
		fmt.Fprintf(out, "M %s inline %s\ndata %d\n", f.mode, quoted(name), f.size)
		if err := w.spool.copy(out, f); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	fmt.Fprint(out, "\nget-mark :1\ndone\n")
	return out.Flush()
}
