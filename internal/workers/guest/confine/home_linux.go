//go:build amd64 || arm64

package confine

import (
	"context"
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/chore"
)

// inheritHomes starts a box's homes as copies of its image's, which they cover.
func inheritHomes(plan *Plan) error {
	if plan.Image == "" {
		return nil
	}
	err := inherit(HomeFolder, "/root", 0o700)
	if err == nil && plan.User {
		if _, err = mountPoint(path.Dir(UserHome)); err == nil {
			err = inherit(chore.UserHome, UserHome, 0o755)
		}
	}
	return err
}

// inherit leaves a home that exists as it is, and makes a new one whole or not at all.
func inherit(folder, at string, mode os.FileMode) error {
	if !errors.Is(unix.Access(folder, unix.F_OK), unix.ENOENT) {
		return nil
	}
	source, err := mountPoint(at)
	if err != nil {
		return err
	}
	staged := folder + ".new"
	if err := errors.Join(os.RemoveAll(staged), os.Mkdir(staged, mode)); err != nil {
		return err
	}
	if err := chore.CopyInto(context.Background(), source, staged); err != nil {
		return err
	}
	return unix.Rename(staged, folder)
}
