// Package worktree packs a working folder for a box.
package worktree

import (
	"io"

	"github.com/berthworks/berth/internal/tartree"
)

// Pack writes dir as a tar archive.
func Pack(w io.Writer, dir string) error { return tartree.Pack(w, dir) }
