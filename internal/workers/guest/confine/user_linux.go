//go:build amd64 || arm64

package confine

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/chore"
)

const (
	// UserHome is the home of the box's ordinary user.
	UserHome = "/home/user"
	userID   = 1000
	// maxTable is how much of /etc/passwd and /etc/group is searched.
	maxTable = 1 << 20
)

// mountUserHome also shows a home that came with a snapshot to a box that has no use for the user.
func mountUserHome(wanted bool) error {
	isNew := errors.Is(unix.Access(chore.UserHome, unix.F_OK), unix.ENOENT)
	if isNew && !wanted {
		return nil
	}
	if _, err := mountPoint(filepath.Dir(UserHome)); err != nil {
		return err
	}
	if err := mountFolder(chore.UserHome, UserHome, 0o755); err != nil || !wanted || isUsers(chore.UserHome) {
		return err
	}
	return unix.Lchown(chore.UserHome, userID, userID)
}

func isUsers(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Uid == userID
}

// addUser runs within the box's root, before any mount of the host's is there.
func addUser(plan *Plan) error {
	shell := "/bin/bash"
	if unix.Access(shell, unix.X_OK) != nil {
		shell = "/bin/sh"
	}
	addEntry("/etc/passwd", "user:x:1000:1000::"+UserHome+":"+shell+"\n")
	addEntry("/etc/group", "user:x:1000:\n")
	switch {
	case plan.Waking: // a change of owner would pass for a change to the work
		return nil
	case !plan.Seeded:
		return unix.Lchown("/workspace", userID, userID)
	}
	return filepath.WalkDir("/workspace", func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, unix.Lchown(path, userID, userID))
	})
}

// addEntry gives up on whatever else an earlier run has left in a table's place, which must not keep the box from waking.
func addEntry(path, entry string) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return
	}
	table, _ := io.ReadAll(io.LimitReader(file, maxTable))
	if table = append([]byte("\n"), table...); bytes.Contains(table, []byte("\nuser:")) {
		return
	}
	if !bytes.HasSuffix(table, []byte("\n")) {
		entry = "\n" + entry
	}
	_, _ = file.WriteString(entry)
}
