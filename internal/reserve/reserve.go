// Package reserve holds some disk space back, so that berth can still remove boxes when all the rest is gone.
package reserve

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// Size is the space that is held back.
	Size = 32 << 20
	// lastResort is the part that is given up only slice by slice, when the log has found the disk full. Whatever filled
	// the disk may take all that is released, and the request to remove it must still be stored.
	lastResort = 8 << 20
	slice      = 1 << 20
	// The reserve is released when less than lowWater is free, and taken again once highWater is.
	lowWater  = 16 << 20
	highWater = Size + 2*lowWater
)

// Reserve is a file that takes up space until the disk runs low.
type Reserve struct {
	path   string
	logger *slog.Logger
	free   func(dir string) (uint64, error)

	mu   sync.Mutex
	held int64
}

// Open looks after the reserve file at path. On a full disk it makes room for a server to start.
func Open(path string, logger *slog.Logger) *Reserve {
	r := &Reserve{path: path, logger: logger, free: freeBytes}
	if info, err := os.Stat(path); err == nil {
		r.held = info.Size()
	}
	_ = r.Check()
	if free, err := r.Free(); err == nil && free < slice/2 {
		r.ReleaseForLog()
	}
	return r
}

// Free returns how many bytes the disk has left.
func (r *Reserve) Free() (uint64, error) { return r.free(filepath.Dir(r.path)) }

// Check looks at the disk, releases or takes the reserve, and returns protocol.CodeDiskFull while it is released.
func (r *Reserve) Check() error {
	free, err := r.Free()
	if err != nil {
		return nil // a disk that cannot be measured is not known to be full
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case free < lowWater:
		r.shrink(lastResort)
	case r.held < Size && free >= highWater:
		if err := r.take(); err != nil {
			r.logger.Warn("the disk reserve could not be made", "error", err)
		}
	}
	if r.held >= Size || free >= highWater {
		return nil
	}
	return protocol.Errorf(protocol.CodeDiskFull, "remove boxes with `berth rm`, or free other space on that disk; berth goes on by itself",
		"the disk that holds %s is nearly full, so only commands that end something are accepted until %d MiB are free", filepath.Dir(r.path), highWater>>20)
}

// Release gives up all but the last resort, for a write that has found the disk full.
func (r *Reserve) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shrink(lastResort)
}

// ReleaseForLog is Release, and after that gives up one more slice with each call.
func (r *Reserve) ReleaseForLog() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shrink(min(lastResort, max(r.held-slice, 0)))
}

func (r *Reserve) shrink(size int64) {
	if r.held <= size {
		return
	}
	r.logger.Warn("the disk is nearly full; the reserve is released", "keptMiB", size>>20)
	if err := os.Truncate(r.path, size); err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.logger.Error("the disk reserve could not be released", "error", err)
	}
	r.held = size
}

func (r *Reserve) take() error {
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(allocate(file, Size), file.Close()); err != nil {
		return errors.Join(err, os.Truncate(r.path, r.held))
	}
	r.held = Size
	return nil
}

// IsNoSpace reports whether err says that a disk or a quota is full. It reads the text, since that is all that some
// libraries pass on.
func IsNoSpace(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.Contains(text, "no space left") || strings.Contains(text, "quota exceeded") || strings.Contains(text, "not enough space")
}

func freeBytes(dir string) (uint64, error) {
	free, _, err := Space(dir)
	return free, err
}
