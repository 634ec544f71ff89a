//go:build amd64 || arm64

package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/confine"
)

var (
	// distributionFolders hold what packages install, which is public whatever its mode. On most hosts all but /usr are links.
	distributionFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}
	// siteFolders hold what the administrator installs, secrets perhaps among it. Their owners are never mapped, so a box
	// reads there only what any user may.
	siteFolders = []string{"/usr/local", "/opt"}
	// installFolders, below /usr/local and with parents first, are where installers put things.
	installFolders = []string{"bin", "sbin", "include", "share", "lib", "lib/node_modules", "lib/python3*", "lib/python3*/*-packages"}
	// privateFolders are never shown, though they lie in the folders above.
	privateFolders = []string{"/usr/home", "/usr/etc"}
)

// hostLayers lists the system folders that the host has, parents first.
func hostLayers() []confine.Layer {
	var layers []confine.Layer
	for _, path := range slices.Concat(distributionFolders, siteFolders) {
		if info, err := os.Lstat(path); err != nil || !isPublicFolder(info) {
			continue
		}
		layer := confine.Layer{Path: path}
		if path == "/usr/local" {
			layer.Writable = existingFolders(path, installFolders)
		}
		layers = append(layers, layer)
	}
	return layers
}

func isPublicFolder(info fs.FileInfo) bool { return info.IsDir() && info.Mode()&0o005 == 0o005 }

func existingFolders(root string, patterns []string) []string {
	var found []string
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(root), pattern)
		for _, match := range matches {
			parent := filepath.Dir(match)
			if info, err := os.Lstat(filepath.Join(root, match)); err == nil && isPublicFolder(info) && (parent == "." || slices.Contains(found, parent)) {
				found = append(found, match)
			}
		}
	}
	return found
}

// mapOwners gives the box's root the distribution's files, so that package managers work in it. Only root can.
func mapOwners(layers []confine.Layer, guestPID int) (notes []string) {
	for i, layer := range layers {
		if !slices.Contains(distributionFolders, layer.Path) {
			continue
		}
		if mount, err := mappedMount(layer.Path, guestPID); err == nil {
			layers[i].Mapped = confine.Descriptor(mount)
		} else {
			notes = append(notes, confine.UnmappedNote(layer.Path))
		}
	}
	return notes
}

// mappedMount returns a mount that is in no namespace, and so vanishes with its descriptor.
func mappedMount(path string, guestPID int) (int, error) {
	users, err := os.Open("/proc/" + strconv.Itoa(guestPID) + "/ns/user")
	if err != nil {
		return 0, err
	}
	defer users.Close()
	mount, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return 0, err
	}
	err = unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{
		Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE, Userns_fd: uint64(users.Fd()),
	})
	if err != nil {
		_ = unix.Close(mount)
	}
	return mount, err
}

// hidden lists the paths that no box may see, with links resolved.
func (p *local) hidden() []string {
	paths := slices.Concat(p.hide, privateFolders)
	// Some service accounts have a system folder for a home, which a box cannot do without.
	if home, err := os.UserHomeDir(); err == nil && !slices.Contains([]string{"/", "/bin", "/sbin", "/usr", "/usr/bin", "/usr/sbin"}, home) {
		paths = append(paths, home)
	}
	return resolveAll(paths)
}

// resolveAll leaves out the paths that do not exist.
func resolveAll(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if path, err := filepath.Abs(path); err == nil {
			if path, err = filepath.EvalSymlinks(path); err == nil {
				resolved = append(resolved, path)
			}
		}
	}
	return resolved
}

// hiddenWithin lists the paths that the layers would show and must not.
func (p *local) hiddenWithin(layers []confine.Layer) [][]byte {
	isLayer := func(path string) bool {
		return slices.ContainsFunc(layers, func(l confine.Layer) bool { return l.Path == path })
	}
	// A site folder that is no layer of its own would show through /usr, with its owners mapped.
	paths := append(p.hidden(), slices.DeleteFunc(slices.Clone(siteFolders), isLayer)...)
	var cover [][]byte
	for _, path := range paths {
		if slices.ContainsFunc(layers, func(l confine.Layer) bool { return isWithin(l.Path, path) }) {
			cover = append(cover, []byte(path))
		}
	}
	return cover
}

func isWithin(folder, path string) bool {
	return path == folder || strings.HasPrefix(path, folder+"/")
}
