//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
)

// The oldest kernel that has overlays in user namespaces, mount_setattr, cgroup.kill and a process count for each namespace.
const oldestMajor, oldestMinor = 5, 14

const (
	cgroupRemedy = "give the server a cgroup of its own with `systemd-run --user --scope -p Delegate=yes berth serve`, or run it as root"
	rangeRemedy  = "install newuidmap (package uidmap or shadow-utils) and run " +
		"`sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER`, with a range that is free in /etc/subuid"
)

var stepRemedies = map[confine.Step]string{
	confine.StepIDs: "give root a range of 65536 ids in /etc/subuid and /etc/subgid, or run berth as an ordinary user",
	confine.StepOverlay: "run `sudo modprobe overlay`, and keep berth's home on a local file system with extended attributes, " +
		"such as ext4, xfs or btrfs (in a container, on a volume)",
	confine.StepMounts:  "run berth outside a container, or in one that does not cover parts of /proc (docker run --security-opt systempaths=unconfined)",
	confine.StepSeccomp: "use a kernel built with CONFIG_SECCOMP_FILTER",
	confine.StepCgroups: cgroupRemedy,
	confine.StepGuest:   "run `berth doctor`, and look at the server's log",
}

// namespaceSwitches are the settings by which distributions forbid user namespaces.
var namespaceSwitches = []struct {
	name, forbids, remedy string
	sparesRoot            bool
}{
	{"user.max_user_namespaces", "0", "run `sudo sysctl -w user.max_user_namespaces=15000`", false},
	{"kernel.unprivileged_userns_clone", "0", "run `sudo sysctl -w kernel.unprivileged_userns_clone=1`", true},
	{"kernel.apparmor_restrict_unprivileged_userns", "1",
		"give berth an AppArmor profile with the rule `userns,`, or run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`", true},
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

func checkKernel() error { return checkRelease(kernelRelease()) }

func checkRelease(release string) error {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major > oldestMajor || (major == oldestMajor && minor >= oldestMinor) {
		return nil
	}
	return protocol.Errorf(protocol.CodeIsolationUnavailable, fmt.Sprintf("upgrade to Linux %d.%d or later", oldestMajor, oldestMinor),
		"Linux %d.%d is too old to isolate a box", major, minor)
}

// explain turns a failed boot into a refusal with a remedy, unless trying again may help.
func explain(err error) error {
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		return refusal
	}
	failure, isStep := errors.AsType[*confine.Failure](err)
	// The kernel also answers ENOSPC when it will make no more namespaces or cgroups.
	ofKernel := isStep && (failure.Step == confine.StepNamespaces || failure.Step == confine.StepCgroups)
	switch {
	case !ofKernel && (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)):
		return protocol.Errorf(protocol.CodeDiskFull, "free some space on the disk that holds berth's home", "there is no room for the box")
	case !isStep:
		return pathless("boot the box", err)
	}
	if isPassing(failure.Errno) {
		return failure
	}
	if failure.Step == confine.StepCgroups {
		return protocol.Errorf(protocol.CodeCannotEnforce, "ask for no more than the server itself may use, or "+cgroupRemedy, "%v", failure)
	}
	return protocol.Errorf(protocol.CodeIsolationUnavailable, remedyFor(failure, readSysctl), "%v", failure)
}

func isPassing(errno unix.Errno) bool {
	return slices.Contains([]unix.Errno{unix.EAGAIN, unix.ENOMEM, unix.EMFILE, unix.ENFILE, unix.EINTR, unix.ETXTBSY, unix.EBUSY}, errno)
}

func remedyFor(failure *confine.Failure, sysctl func(name string) string) string {
	if failure.Step != confine.StepNamespaces {
		return stepRemedies[failure.Step]
	}
	for _, s := range namespaceSwitches {
		if sysctl(s.name) == s.forbids && (!s.sparesRoot || os.Geteuid() != 0) {
			return s.remedy
		}
	}
	switch failure.Errno {
	case unix.ENOSPC:
		return "remove some boxes, or raise the limits that `sysctl user` shows"
	case unix.EACCES:
		return "keep berth's home on a file system that is not mounted noexec, and check the security module's log for a denial"
	}
	return "use a kernel with user namespaces; in a container or a hardened service, allow them (docker run --privileged, RestrictNamespaces=no)"
}

func readSysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

// pathless keeps only the system's reason, since errors are stored for ever and a path may name a box's files.
func pathless(doing string, err error) error {
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) {
			return ended
		}
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
