//go:build amd64 || arm64

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// These keep a plan within one packet.
	maxMounts     = 200
	maxMountBytes = 24 << 10
	// maxLinks is the kernel's bound on the links in one path.
	maxLinks = 40
)

// planMounts checks the Spec's mounts and folder, and finds their sources. It returns parents first.
func (p *local) planMounts(spec provider.Spec) ([]confine.Mount, error) {
	if spec.Dir != "" && !isBoxPath(spec.Dir) {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give an absolute path without ..", "the box's working folder is malformed")
	}
	if len(spec.Mounts) == 0 {
		return nil, nil
	}
	hidden := resolveAll(p.hide)
	mounts, links := make([]confine.Mount, len(spec.Mounts)), make([][]string, len(spec.Mounts))
	size := len(spec.Dir)
	for i, m := range spec.Mounts {
		at := filepath.Clean(m.At)
		switch {
		case !isBoxPath(m.At) || (m.Host == "") == (m.LinkTo == "") || (m.Host != "" && !filepath.IsAbs(m.Host)) || strings.Contains(m.Host+m.LinkTo, "\x00"):
			return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give absolute paths without .., and one source", "the mount at %.200q is malformed", m.At)
		case at == "/" || at == "/dev" || confine.IsKernelView(at):
			return nil, protocol.Errorf(protocol.CodeInvalidRequest, "choose another place in the box", "nothing can be mounted at %.200q", at)
		case slices.ContainsFunc(mounts[:i], func(other confine.Mount) bool { return string(other.At) == at }):
			return nil, protocol.Errorf(protocol.CodeInvalidRequest, "leave one out", "there are two mounts at %.200q", at)
		}
		mounts[i] = confine.Mount{At: []byte(at), LinkTo: []byte(m.LinkTo), ReadOnly: m.ReadOnly}
		if m.Host != "" {
			var err error
			if links[i], err = p.findAdmitted(&mounts[i], m.Host, hidden); err != nil {
				return nil, err
			}
		}
		size += len(at) + len(m.LinkTo) + len(mounts[i].Host) + len(slices.Concat(mounts[i].Hide...))
		if i >= maxMounts || size > maxMountBytes {
			return nil, protocol.Errorf(protocol.CodeLimitReached, "mount a folder above several of them",
				"a box may have %d mounts, with %d KiB of paths", maxMounts, maxMountBytes>>10)
		}
	}
	for i, m := range mounts {
		if leadsOutOfWritable(string(m.Host), links[i], mounts) {
			return nil, protocol.Errorf(protocol.CodeFileRefused, "mount what the link leads to by its own path",
				"%.200q leads through a link that the box can change", spec.Mounts[i].Host)
		}
	}
	slices.SortStableFunc(mounts, func(a, b confine.Mount) int { return len(a.At) - len(b.At) })
	return mounts, nil
}

func isBoxPath(path string) bool {
	return filepath.IsAbs(path) && !strings.Contains(path, "\x00") && !strings.Contains(path+"/", "/../")
}

// findAdmitted asks first, so that a refusal tells nothing of the path, and again after, since a link may have changed.
func (p *local) findAdmitted(m *confine.Mount, host string, hidden []string) (links []string, err error) {
	if p.admitMount == nil {
		return findSource(m, host, hidden)
	}
	if err = p.admitMount(host); err == nil {
		links, err = findSource(m, host, hidden)
	}
	if err == nil {
		err = p.admitMount(string(m.Host))
	}
	return links, err
}

// findSource fills in the mount's Host and Hide, and returns where the links on the way lie.
func findSource(m *confine.Mount, host string, hidden []string) (links []string, err error) {
	source, info, links, err := resolve(host)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR):
		return nil, protocol.Errorf(protocol.CodeFileNotFound, "create it, or leave the mount out of a new box", "cannot mount %.200q: the host has no such file or folder", host)
	case err != nil:
		return nil, protocol.Errorf(protocol.CodeFileRefused, "let the server's user reach it", "%v", pathless(fmt.Sprintf("cannot mount %.200q", host), err))
	case source == "/" || confine.IsKernelView(source):
		return nil, protocol.Errorf(protocol.CodeFileRefused, "mount only the folders that the box needs", "cannot mount %.200q: it shows the host's processes or kernel", host)
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, protocol.Errorf(protocol.CodeFileRefused, "leave the mount out of a new box", "cannot mount %.200q: it is neither a file nor a folder", host)
	}
	m.Host = []byte(source)
	for _, path := range hidden {
		if isWithin(path, source) {
			return nil, protocol.Errorf(protocol.CodeFileRefused, "mount a folder outside berth's home", "cannot mount %.200q: it holds berth's own data", host)
		}
		isCovered := slices.ContainsFunc(hidden, func(other string) bool { return other != path && isWithin(other, path) })
		if isWithin(source, path) && !isCovered {
			m.Hide = append(m.Hide, []byte(path[len(source)+1:]))
		}
	}
	return links, nil
}

// resolve is filepath.EvalSymlinks, but also lists the links that it takes.
func resolve(path string) (resolved string, info fs.FileInfo, links []string, err error) {
	resolved = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.EINVAL):
			resolved = next
			continue
		case err != nil:
			return "", nil, nil, err
		case len(links) == maxLinks:
			return "", nil, nil, unix.ELOOP
		case filepath.IsAbs(target):
			resolved = "/"
		}
		links, rest = append(links, next), target+"/"+rest
	}
	info, err = os.Lstat(resolved)
	return resolved, info, links, err
}

// leadsOutOfWritable finds a source that the box could have chosen for itself, by planting a link before it slept.
func leadsOutOfWritable(source string, links []string, mounts []confine.Mount) bool {
	return slices.ContainsFunc(mounts, func(m confine.Mount) bool {
		holds := func(path string) bool { return isWithin(string(m.Host), path) }
		return m.IsWritable() && !holds(source) && slices.ContainsFunc(links, holds)
	})
}

// explainPlace words the guest's failure to place a mount or the working folder.
func explainPlace(err error, plan *confine.Plan) error {
	failure, ok := errors.AsType[*confine.Failure](err)
	if !ok || failure.Step != confine.StepPlace || (isPassing(failure.Errno) && failure.Errno != unix.EBUSY) || failure.Errno == unix.ENOSPC || failure.Errno == unix.EDQUOT {
		return err
	}
	what := fmt.Sprintf("the working folder %.200q", plan.Dir)
	if failure.Mount < len(plan.Mounts) {
		what = fmt.Sprintf("the mount at %.200q", plan.Mounts[failure.Mount].At)
	}
	return protocol.Errorf(protocol.CodeCannotEnforce, "choose another place in the box or, within another mount, create it on the host first", "%s: %v", what, failure)
}
