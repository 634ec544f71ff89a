// Package hosttool finds what a box needs of the host to run one of the host's programs.
//
//	mounts, path, err := hosttool.Find("prettier")
//
// Mounts are read-only and keep the host's paths. A folder is mounted only if it is recognised as an installation;
// otherwise the program's file alone is. Nothing is run.
package hosttool

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const (
	maxLinks    = 40
	maxPrograms = 16
)

// Find returns the mounts for a program, given by its name on PATH or by its path, and the folders to put in front of
// the box's PATH.
func Find(name string) (mounts []protocol.Mount, path []string, err error) {
	if runtime.GOOS != "linux" {
		return nil, nil, protocol.Errorf(protocol.CodeCannotEnforce, "install the program in the box", "a program of this %s machine cannot run in a Linux box", runtime.GOOS)
	}
	f := newFinder()
	program, err := lookUp(name)
	if err == nil {
		err = f.command(program)
	}
	if err != nil {
		return nil, nil, err
	}
	return f.result(), f.path, nil
}

type finder struct {
	// system is the folders that every box has, and private those that no mount may show as a whole.
	system, private []string

	mounts   []protocol.Mount
	path     []string
	programs []string
}

func newFinder() *finder {
	return &finder{system: strings.Fields("/usr /bin /sbin /lib /lib32 /lib64 /libx32 /opt /etc/alternatives"), private: privateFolders()}
}

func lookUp(name string) (string, error) {
	found, err := exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		if !filepath.IsAbs(found) {
			dir, err := os.Getwd()
			if err != nil {
				return "", unreadable(found, err)
			}
			// Not cleaned: what ".." means depends on the links before it.
			found = dir + "/" + found
		}
		return found, nil
	case errors.Is(err, exec.ErrNotFound):
		return "", protocol.Errorf(protocol.CodeCommandNotFound, "install it on this machine, or give its path; a shell's aliases and functions are not programs", "there is no %.200q on PATH", name)
	case errors.Is(err, fs.ErrNotExist):
		return "", unreadable(name, err)
	}
	return "", protocol.Errorf(protocol.CodeCommandNotRunnable, "name a program's file, and make it executable with chmod +x", "%.200q is not an executable file", name)
}

func unreadable(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.CodeCommandNotFound, "check the path, or install the program again", "%.200q does not exist, or is a link to nothing", name)
	}
	return protocol.Errorf(protocol.CodeCommandNotRunnable, "check the program's permissions, or install it again", "%.200q cannot be read: %v", name, err)
}

// command adds a program that is called by its name.
func (f *finder) command(program string) error {
	program, err := behindShim(program)
	if err != nil {
		return err
	}
	dir, _ := filepath.Split(program)
	if dir, err = f.walk(dir); err != nil {
		return err
	}
	usual := strings.Fields("/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin")
	if !slices.Contains(usual, dir) && !slices.Contains(f.path, dir) {
		if strings.Contains(dir, ":") {
			return protocol.Errorf(protocol.CodeCommandNotRunnable, "rename the folder, or link to the program from another one", "%.200q cannot be on PATH, as it has a colon", dir)
		}
		f.path = append(f.path, dir)
	}
	return f.program(program)
}

// program adds a file with its links, its installation, and what runs it.
func (f *finder) program(name string) error {
	file, err := f.walk(name)
	if err != nil {
		return err
	}
	// A virtual environment is found by the link to its interpreter, which is elsewhere.
	if err := f.environment(name); err != nil || slices.Contains(f.programs, file) {
		return err
	}
	if f.programs = append(f.programs, file); len(f.programs) > maxPrograms {
		return protocol.Errorf(protocol.CodeCommandNotRunnable, "give the path of the program that it ends in", "%.200q starts a chain of more than %d programs", f.programs[0], maxPrograms)
	}
	if info, err := os.Stat(file); err != nil {
		return unreadable(name, err)
	} else if !info.Mode().IsRegular() {
		return protocol.Errorf(protocol.CodeCommandNotRunnable, "name a program's file", "%.200q is not a plain file", name)
	}
	f.installation(file)
	return f.script(file)
}

// walk resolves an absolute path as the kernel does, and notes each link on the way for the box to have too.
func (f *finder) walk(name string) (string, error) {
	at, rest, links := "/", strings.Split(name, "/"), 0
	for len(rest) > 0 {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", unreadable(name, err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, err := os.Readlink(next)
		if links++; err == nil && links > maxLinks {
			err = errors.New("its links form a loop")
		}
		if err != nil {
			return "", unreadable(name, err)
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
		f.add(protocol.Mount{At: next, LinkTo: filepath.Join(at, target)})
	}
	return at, nil
}

func (f *finder) add(m protocol.Mount) {
	if !f.inBox(m.At) && !slices.Contains(f.mounts, m) {
		f.mounts = append(f.mounts, m)
	}
}

func (f *finder) show(name string) { f.add(protocol.Mount{At: name, Host: name, ReadOnly: true}) }

func (f *finder) inBox(name string) bool {
	return slices.ContainsFunc(f.system, func(dir string) bool { return within(name, dir) })
}

func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// result leaves out what a mounted folder already shows.
func (f *finder) result() (mounts []protocol.Mount) {
	for _, m := range f.mounts {
		if !slices.ContainsFunc(f.mounts, func(outer protocol.Mount) bool { return outer != m && outer.Host != "" && within(m.At, outer.At) }) {
			mounts = append(mounts, m)
		}
	}
	slices.SortFunc(mounts, func(a, b protocol.Mount) int { return strings.Compare(a.At, b.At) })
	return mounts
}
