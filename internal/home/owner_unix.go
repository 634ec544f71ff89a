//go:build unix

package home

import (
	"os"
	"syscall"

	"github.com/berthworks/berth/events/protocol"
)

// checkOwner keeps root, as under sudo, from leaving files in a home that its user could then not read.
func (d Dir) checkOwner() error {
	info, err := os.Stat(d.Path(Log))
	if err != nil {
		return nil // a new home, or one whose fault the next step names
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return protocol.Errorf(protocol.CodeHomeUnusable, "run berth as that user, or set BERTH_HOME to another folder", "%s is the home of user %d", d, owner)
	}
	return nil
}
