package chore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// indexFile holds the sorted fingerprints that a mark's entries had in the box. It is only a cache: without it, or with a
// part of it, the next mark copies more.
const indexFile = "index"

// fingerprint stands for one state of one inode at one path. No program can set a ctime, and every change moves it.
type fingerprint [16]byte

func fingerprintOf(path string, stat *unix.Stat_t) fingerprint {
	facts := make([]byte, 0, 256)
	for _, fact := range [...]int64{int64(stat.Ino), stat.Ctim.Nano(), stat.Mtim.Nano(), stat.Size} {
		facts = binary.LittleEndian.AppendUint64(facts, uint64(fact))
	}
	sum := sha256.Sum256(append(facts, path...))
	return fingerprint(sum[:])
}

type index []fingerprint

func compareFingerprints(a, b fingerprint) int { return bytes.Compare(a[:], b[:]) }

func readIndex(mark string) (entries index) {
	if mark == "" {
		return nil
	}
	stored, _ := os.ReadFile(filepath.Join(mark, indexFile))
	for one := range slices.Chunk(stored, len(fingerprint{})) {
		if len(one) == len(fingerprint{}) {
			entries = append(entries, fingerprint(one))
		}
	}
	return entries
}

func (x index) has(f fingerprint) bool {
	_, found := slices.BinarySearchFunc(x, f, compareFingerprints)
	return found
}

// marking is what a copier needs to make a mark.
type marking struct {
	earlier, made index
	trail
}

func markFiles(ctx context.Context, from, to, earlier string) error {
	m := &marking{earlier: readIndex(earlier)}
	m.begin(earlier)
	defer m.leave()
	if err := copyFiles(ctx, from, to, false, m); err != nil {
		return err
	}
	slices.SortFunc(m.made, compareFingerprints)
	stored := make([]byte, 0, len(m.made)*len(fingerprint{}))
	for _, f := range m.made {
		stored = append(stored, f[:]...)
	}
	path := filepath.Join(to, indexFile)
	if err := os.WriteFile(path, stored, 0o600); err != nil {
		return err
	}
	// Or a change within the same tick of the file system's clock would leave a ctime as it is.
	_, err := Stamp(ctx, path)
	return err
}

// note adds an entry to the index, and reports whether the earlier mark has it as it is.
func (m *marking) note(path string, stat *unix.Stat_t) bool {
	f := fingerprintOf(path, stat)
	m.made = append(m.made, f)
	return m.earlier.has(f)
}

// protect makes the next write through a mapping of the file move its ctime, which one to a dirty page does not.
func protect(file int) error {
	return unix.SyncFileRange(file, 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE)
}

// differ reports whether a box's files have changed since a mark. They need not hold still: ctimes only move on, so if
// none has moved by the time that it is seen, none had when the walk began.
func differ(ctx context.Context, files, mark string) (bool, error) {
	c := comparison{ctx: ctx, earlier: readIndex(mark)}
	var err error
	if c.unused, err = ReadOrigin(files).unused(files); err == nil {
		err = c.folder(unix.AT_FDCWD, files, "", 0)
	}
	if errors.Is(err, fs.ErrPermission) || ctx.Err() != nil {
		return true, err
	}
	return err != nil || c.seen != len(c.earlier), nil
}

type comparison struct {
	ctx     context.Context
	earlier index
	unused  map[string]bool
	seen    int
}

func (c *comparison) folder(parent int, name, prefix string, depth int) error {
	folder, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return eachEntry(c.ctx, folder, func(name string, stat *unix.Stat_t) error {
		path := prefix + name
		if within, ok := strings.CutPrefix(path, Workspace+"/"); ok && c.unused[within] || depth == 0 && !isOwnFolder(name) {
			return nil
		}
		if c.seen++; !c.earlier.has(fingerprintOf(path, stat)) {
			return errChanged
		} else if isFolder(stat) {
			return c.folder(int(folder.Fd()), name, path+"/", depth+1)
		}
		return nil
	})
}
