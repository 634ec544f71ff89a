// Package program finds the Linux build of berth, which is the guest of a sandbox that does not run on this system's files.
package program

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/berthworks/berth/events/protocol"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// Open returns the guest for "amd64" or "arm64": the running program where it fits, and otherwise the file
// berth-linux-<arch> beside it. Only a program that needs no shared library fits, since an image may have none.
func Open(arch string) (*os.File, error) {
	machine, known := machines[arch]
	if !known {
		return nil, protocol.Errorf(protocol.CodeIsolationUnavailable, "use a machine with amd64 or arm64", "berth has no guest for %.40q", arch)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(self); err == nil {
		self = resolved
	}
	name := "berth-linux-" + arch
	paths := []string{filepath.Join(filepath.Dir(self), name)}
	if runtime.GOOS == "linux" {
		// This can be read even after an upgrade has replaced the file.
		paths = slices.Insert(paths, 0, "/proc/self/exe")
	}
	for _, path := range paths {
		if file, err := os.Open(path); err == nil {
			if fits(file, machine) {
				return file, nil
			}
			_ = file.Close()
		}
	}
	return nil, protocol.Errorf(protocol.CodeIsolationUnavailable,
		"put this version's Linux build, made with CGO_ENABLED=0, beside the server's program as "+name,
		"the box needs a statically linked berth for Linux on %s as its guest, and there is none", arch)
}

func fits(file *os.File, machine elf.Machine) bool {
	program, err := elf.NewFile(file)
	return err == nil && program.Machine == machine && !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
