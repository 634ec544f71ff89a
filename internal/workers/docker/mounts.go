package docker

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/workers/provider"
)

// These keep the guest's arguments within what the kernel takes.
const maxMounts, maxMountBytes = 200, 16 << 10

func isBoxPath(at string) bool {
	return path.IsAbs(at) && utf8.ValidString(at) && !strings.Contains(at, "\x00") && !strings.Contains(at+"/", "/../")
}

// within takes clean paths of the box.
func within(folder, at string) bool { return strings.HasPrefix(at+"/", folder+"/") }

// holds takes resolved paths of the host. It compares files, since a file system may ignore case.
func holds(folder, inner string) bool {
	outer, err := os.Stat(folder)
	for last := ""; err == nil && inner != last; last, inner = inner, filepath.Dir(inner) {
		if info, err := os.Stat(inner); err == nil && os.SameFile(outer, info) {
			return true
		}
	}
	return false
}

func (p *docker) planMounts(pl *plan) error {
	if pl.Dir != "" && !isBoxPath(pl.Dir) {
		return invalid("give an absolute path without ..", "the box's working folder is malformed")
	} else if len(pl.Mounts) > 0 && !p.Abilities().Mounts {
		return protocol.Errorf(protocol.CodeCannotEnforce, "copy them in with --copy", "a Docker daemon on another machine cannot mount the host's files")
	}
	size, seen := len(pl.Dir), map[string]bool{}
	for _, m := range slices.SortedStableFunc(slices.Values(pl.Mounts), func(a, b protocol.Mount) int { return len(path.Clean(a.At)) - len(path.Clean(b.At)) }) {
		place := hosted.Place{At: path.Clean(m.At), LinkTo: m.LinkTo}
		switch size += len(m.At) + len(m.LinkTo); {
		case !isBoxPath(m.At) || (m.Host == "") == (m.LinkTo == "") || m.Host != "" && !filepath.IsAbs(m.Host) || !isBoxPath("/"+strings.ReplaceAll(m.Host+m.LinkTo, "..", "")):
			return invalid("give absolute paths without .., and one source", "the mount at %.200q is malformed", m.At)
		case place.At == "/" || place.At == "/dev" || within("/proc", place.At) || within("/sys", place.At) || strings.HasPrefix(place.At, guestFolder):
			return invalid("choose another place in the box", "nothing can be mounted at %.200q", place.At)
		case seen[place.At]:
			return invalid("leave one out", "there are two mounts at %.200q", place.At)
		case len(seen) == maxMounts || size > maxMountBytes:
			return protocol.Errorf(protocol.CodeLimitReached, "mount a folder above several of them", "a box may have %d mounts, with %d KiB of paths", maxMounts, maxMountBytes>>10)
		}
		seen[place.At] = true
		var source string
		var err error
		if m.Host != "" {
			if source, place.File, err = p.findSource(m.Host); err != nil {
				return err
			}
		}
		if err := pl.add(place); err != nil {
			return err
		}
		if source != "" {
			// Read-only would not reach what is mounted below.
			pl.mounts = append(pl.mounts, mount{Type: "bind", Source: source, Target: place.At, ReadOnly: m.ReadOnly, BindOptions: &bindOptions{NonRecursive: true}})
		}
	}
	if pl.Dir == "" || slices.Contains([]string{"/", "/workspace", userHome}, path.Clean(pl.Dir)) && (pl.User != "" || pl.Dir != userHome) {
		return nil
	}
	return pl.add(hosted.Place{At: path.Clean(pl.Dir), ForUser: pl.User != ""})
}

// add has a place made, unless that would write to the host.
func (pl *plan) add(place hosted.Place) error {
	for _, outer := range slices.Backward(pl.mounts) {
		if !within(outer.Target, place.At) {
			continue
		}
		if _, err := os.Lstat(filepath.Join(outer.Source, place.At[len(outer.Target):])); err != nil {
			return cannotPlace(place.At)
		}
		return nil
	}
	pl.places = append(pl.places, place)
	return nil
}

func cannotPlace(at string) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, "choose another place in the box or, within another mount, create it on the host first", "%.200q cannot be made in the box", at)
}

func (p *docker) findSource(host string) (source string, isFile bool, err error) {
	refuse := func(remedy, why string) (string, bool, error) {
		return "", false, protocol.Errorf(protocol.CodeFileRefused, remedy, "cannot mount %.200q: %s", host, why)
	}
	source, err = filepath.EvalSymlinks(host)
	info, statErr := os.Stat(source)
	switch err = cmp.Or(err, statErr); {
	case errors.Is(err, fs.ErrNotExist):
		return "", false, protocol.Errorf(protocol.CodeFileNotFound, "create it, or leave the mount out of a new box", "cannot mount %.200q: the host has no such file or folder", host)
	case err != nil:
		return refuse("let the server's user reach it", "it cannot be opened")
	case within("/proc", source) || within("/sys", source) || within("/dev", source) || source == filepath.Dir(source):
		return refuse("mount only the folders that the box needs", "it shows the host's processes or kernel")
	case !info.IsDir() && !info.Mode().IsRegular():
		return refuse("leave the mount out of a new box", "it is neither a file nor a folder")
	}
	socket, _ := strings.CutPrefix(cmp.Or(p.config.Host, defaultHost()), "unix://")
	for _, hidden := range append([]string{p.config.Dir, socket}, p.config.Hide...) {
		if hidden, err := filepath.EvalSymlinks(hidden); err == nil && (holds(source, hidden) || holds(hidden, source)) {
			return refuse("mount only the folders that the box needs", "it holds berth's own data or Docker's socket")
		}
	}
	return source, !info.IsDir(), nil
}

// checkSources refuses a source that leads elsewhere than when the box was made: Docker follows links at each start, and
// the box may have planted one.
func (pl plan) checkSources(old container) error {
	for _, m := range pl.mounts {
		if !slices.ContainsFunc(old.HostConfig.Mounts, func(was mount) bool { return was.Target == m.Target && was.Source == m.Source }) {
			return protocol.Errorf(protocol.CodeFileRefused, "put back what was there, or start a new box", "the source of the mount at %.200q has become a link, or leads elsewhere", m.Target)
		}
	}
	return nil
}

// checkPlaces is for a new box. Later, what it has done to them must not keep it from waking.
func (pl plan) checkPlaces(ctx context.Context, guest *client.Box) error {
	for _, place := range pl.places {
		var info protocol.FileInfo
		var err error
		if place.LinkTo != "" {
			info, err = guest.Describe(ctx, provider.Place{Path: place.At})
		} else {
			info, err = guest.Stat(ctx, place.At+map[bool]string{false: "/."}[place.File])
		}
		if protocol.CodeOf(err) != "" || err == nil && (info.Target == "") != (place.LinkTo == "") {
			return cannotPlace(place.At)
		} else if err != nil {
			return err
		}
	}
	return nil
}
