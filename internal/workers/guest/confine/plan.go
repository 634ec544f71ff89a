// Package confine builds a local box from the inside: its ids, file system, network and system call filters.
//
// The server starts the guest in new namespaces, maps its ids, and sends a Plan. The guest carries it out and answers
// with a Report. Both ends are always the same build, so unlike the guest protocol none of this is versioned.
package confine

import (
	"errors"
	"syscall"

	"github.com/berthworks/berth/internal/workers/guest/chore"
)

// GuestName is the guest's argv[0]. The box's id follows it.
const GuestName = "berth-guest"

// The descriptors that the guest starts with, after the standard three.
const (
	ControlFD  = 3 // a packet socket, for the Plan and the Report
	ListenerFD = 4 // the socket that the agent serves
)

// The plain folders in the guest's starting directory.
const (
	WorkspaceFolder = chore.Workspace
	HomeFolder      = chore.Home
)

// OverlayFolders matches the upper and work folders there, and no other.
const OverlayFolders = "*.*"

// Plan says what box to build. Its Descriptors are the sender's own, and arrive renumbered.
type Plan struct {
	Boot     string
	Hostname string
	// Base is the lower layer of the root, from the starting directory. It has /etc and the mount points.
	Base   string
	Layers []Layer
	// Image, if set, says that Base is a whole system, and names the box's changes to it. Env has its variables.
	Image string   `json:",omitzero"`
	Env   []string `json:",omitzero"`
	// Hide lists paths within the Layers to cover. They are bytes because JSON strings hold only UTF-8.
	Hide [][]byte
	// SharedMemoryBytes is the size of /dev/shm.
	SharedMemoryBytes int64
	// MustDropGroups says that the guest starts with the host root's groups.
	MustDropGroups bool

	Cgroup       string       // the version 2 cgroup for commands, or empty
	Tasks        []Descriptor // the tasks files of their version 1 cgroups
	MemoryEvents Descriptor
	ProcessLimit uint64 // for a box with no pids controller

	// User asks for the ordinary user. Seeded says that the workspace has just been unpacked, and is to be theirs.
	User, Seeded bool

	Mounts []Mount // parents first
	Dir    []byte  // a folder to make
	// Waking says that the box has run before, and may have left anything in the way of those.
	Waking bool

	// Chore, if set, asks for no box, but for that to be done with a box's ids. It reads Input and writes Output.
	Chore         *chore.Chore
	Input, Output Descriptor
}

// Mount is a file or folder of the host's that the box shares, or with no Host a link.
type Mount struct {
	At, Host, LinkTo []byte `json:",omitzero"`
	ReadOnly         bool   `json:",omitzero"`
	// Tree, if set, is a detached mount of Host on which the box's root is its owner.
	Tree Descriptor `json:",omitzero"`
	// Hide lists paths from Host to cover.
	Hide [][]byte `json:",omitzero"`
}

// IsWritable reports whether the box can change the host's files through the mount.
func (m Mount) IsWritable() bool { return m.Host != nil && !m.ReadOnly }

// Descriptor is a file descriptor, or 0 for none.
type Descriptor int

// Layer is a folder of the host's that the box sees, and changes only for itself.
type Layer struct {
	Path string
	// Mapped, if set, is a detached mount of Path on which the box's root owns what the host's root does.
	Mapped Descriptor
	// Writable lists folders below Path, parents first, in which the box can create files without owning the host's.
	Writable []string
}

// Report is the guest's answer to a Plan.
type Report struct {
	Notes        []string
	Placeholders []chore.Placeholder
	Changed      bool // the answer to a Chore
	Failure      *Failure
}

// Step names a part of isolation that a machine may lack.
type Step string

// The steps that can fail.
const (
	StepNamespaces Step = "namespaces"
	StepIDs        Step = "ids"
	StepOverlay    Step = "overlay"
	StepMounts     Step = "mounts"
	StepPlace      Step = "place" // of one of the Plan's Mounts, or of its Dir
	StepSeccomp    Step = "seccomp"
	StepCgroups    Step = "cgroups"
	StepGuest      Step = "guest"
)

// Failure says which step failed and how. It holds no path, since it may be stored for ever.
type Failure struct {
	Step  Step
	Doing string
	Errno syscall.Errno
	Mount int // for StepPlace, the index in Plan.Mounts, or past them for Plan.Dir
}

// Fail returns a Failure, or nil if err is nil.
func Fail(step Step, doing string, err error) error {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &Failure{Step: step, Doing: doing, Errno: errno}
}

func (f *Failure) Error() string {
	if f.Errno == 0 {
		return "cannot " + f.Doing
	}
	return "cannot " + f.Doing + ": " + f.Errno.Error()
}

// Unwrap returns the system's error, if there is one.
func (f *Failure) Unwrap() error {
	if f.Errno == 0 {
		return nil
	}
	return f.Errno
}
