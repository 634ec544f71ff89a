//go:build amd64 || arm64

package confine

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// commandCapabilities let the box's root manage the box's own files, users, processes and ports, as installers expect.
var commandCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID,
	unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID, unix.CAP_NET_BIND_SERVICE,
}

// GuestCapabilities are what the guest must start with, in the box's user namespace. Having more than any command is
// also what keeps commands from changing its priority.
func GuestCapabilities() []uintptr {
	return append(slices.Clone(commandCapabilities), unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_SETPCAP, unix.CAP_SYS_RESOURCE)
}

// limitCapabilities leaves the programs that this thread starts with commandCapabilities at most.
func limitCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(commandCapabilities, capability) {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // past this kernel's last one
		}
		if err != nil {
			return err
		}
	}
	// Inheritable ones would pass the bounding set by. Clearing them clears the ambient ones too.
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return unix.Capset(&header, &sets[0])
}
