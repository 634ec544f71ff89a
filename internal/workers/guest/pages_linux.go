//go:build amd64 || arm64

package guest

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// segment is an entry of a 64-bit ELF program's header table.
type segment struct {
	kind, flags uint32
	_, address  uint64
	_, size     uint64
	_, _        uint64
}

// unmapProgramSoon waits, since a boot would fetch many pages again, and a short-lived box gains nothing.
func unmapProgramSoon() { time.AfterFunc(time.Second, unmapProgram) }

// unmapProgram lets go of the code and constants that other packages' initialisers have touched, most of which a guest
// never needs again. The rest comes back from the page cache.
func unmapProgram() {
	const (
		atTable, atCount       = 3, 5    // AT_PHDR, AT_PHNUM
		loaded, self, writable = 1, 6, 2 // PT_LOAD, PT_PHDR, PF_W
	)
	var table, count uintptr
	auxiliary, _ := unix.Auxv() // without it nothing is let go
	for _, entry := range auxiliary {
		switch entry[0] {
		case atTable:
			table = entry[1]
		case atCount:
			count = entry[1]
		}
	}
	segments := unsafe.Slice((*segment)(unsafe.Add(nil, table)), count)
	if len(segments) == 0 || segments[0].kind != self {
		return
	}
	shift, page := table-uintptr(segments[0].address), uintptr(os.Getpagesize())
	for _, s := range segments {
		// Only whole pages, as a writable segment may share the first or the last, and would lose what was written.
		start := shift + uintptr(s.address)
		from, to := (start+page-1)&^(page-1), (start+uintptr(s.size))&^(page-1)
		if s.kind == loaded && s.flags&writable == 0 && from < to {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED) // a failure only costs memory
		}
	}
}
