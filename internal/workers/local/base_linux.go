//go:build amd64 || arm64

package local

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/confine"
)

// maxEtcFile is the largest file that is copied from /etc.
const maxEtcFile = 16 << 20

// etcParts are all that a box gets of the host's /etc: what programs need in order to run, and nothing that usually
// names the host, its users or their credentials. Even of these, only what any user may read is taken.
var etcParts = []string{
	"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*",
	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "ca-certificates.conf", "crypto-policies",
	"pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/java",
	"os-release", "lsb-release", "debian_version", "localtime", "timezone", "locale.alias",
	"services", "protocols", "mime.types", "magic", "login.defs", "shells", "inputrc", "terminfo", "manpath.config",
	"fonts", "groff", "vim", "perl", "python3*", "java*", "maven/m2.conf", "maven/logging",
}

var (
	baseFolders = []string{"etc", "etc/pam.d", "etc/profile.d", "dev", "proc", "sys", "root", "workspace", "home", "mnt", "run", "tmp", "var", "var/tmp", "var/cache", "var/lib", "var/log"}
	baseLinks   = map[string]string{"var/run": "../run", "etc/mtab": "../proc/self/mounts"}
	baseFiles   = map[string]string{
		"etc/passwd":        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
		"etc/group":         "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n",
		"etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"etc/resolv.conf":   "nameserver " + confine.OwnAddress + "\n",
		"etc/profile":       "for script in /etc/profile.d/*.sh; do [ -r \"$script\" ] && . \"$script\"; done\nunset script\n",
		// No program gains privileges in a box. As a function, this stays hidden from scripts that look for a sudo to use.
		"etc/profile.d/sudo.sh": `if [ "${USER-}" = user ]; then
	sudo() {
		echo "sudo: a box has none. Leave it out and run the command as root: pass user: 'root' to E2B's SDK, or --user root to berth exec" >&2
		return 127
	}
fi
`,
		// Lets root, and nobody else, become another user with su or runuser.
		"etc/pam.d/other": "auth sufficient pam_rootok.so\nauth required pam_deny.so\naccount required pam_permit.so\nsession required pam_permit.so\n",
	}
)

// base is the lower layer of a box's root: a copy of parts of /etc, and places to mount the rest. Boxes share it.
type base struct {
	etc    []string // paths on the host
	hidden []string
	ids    idMap
}

func newBase(hidden []string, ids idMap) base {
	b := base{ids: ids}
	b.hidden = slices.DeleteFunc(hidden, func(path string) bool { return !isWithin("/etc", path) })
	var names []string
	if etc, err := os.Open("/etc"); err == nil {
		names, _ = etc.Readdirnames(0)
		_ = etc.Close()
	}
	for _, part := range etcParts {
		prefix, isPattern := strings.CutSuffix(part, "*")
		if !isPattern {
			b.etc = append(b.etc, "/etc/"+part)
			continue
		}
		for _, name := range names {
			if strings.HasPrefix(name, prefix) {
				b.etc = append(b.etc, "/etc/"+name)
			}
		}
	}
	slices.Sort(b.etc)
	return b
}

// name changes when a listed part does, as it does when packages are installed or certificates renewed.
func (b base) name() string {
	boot, _ := hostBoot()
	state := fmt.Append(nil, boot, baseFolders, baseLinks, baseFiles, b.hidden, b.ids.rootUID(), b.ids.rootGID())
	for _, path := range b.etc {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil {
			state = fmt.Append(state, path, stat.Ino, stat.Ctim.Nano())
		}
	}
	for _, path := range distributionFolders {
		link, _ := os.Readlink(path)
		state = fmt.Append(state, path, link)
	}
	digest := sha256.Sum256(state)
	return hex.EncodeToString(digest[:8])
}

// build fills an empty folder.
func (b base) build(dir string) error {
	var failures []error
	note := func(err error) { failures = append(failures, err) }
	for _, folder := range baseFolders {
		note(os.Mkdir(filepath.Join(dir, folder), 0o755))
	}
	for name, target := range baseLinks {
		note(os.Symlink(target, filepath.Join(dir, name)))
	}
	for name, text := range baseFiles {
		note(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	for _, path := range append(slices.Clone(distributionFolders), "/opt") {
		if target, err := os.Readlink(path); err == nil {
			note(os.Symlink(target, filepath.Join(dir, path)))
		} else if errors.Is(err, unix.EINVAL) {
			note(os.Mkdir(filepath.Join(dir, path), 0o755))
		}
	}
	for _, path := range b.etc {
		if isReachableByAll(filepath.Dir(path)) {
			note(b.copyPublic(path, dir))
		}
	}
	return errors.Join(append(failures, b.handOver(dir))...)
}

func isReachableByAll(folder string) bool {
	info, err := os.Lstat(folder)
	return folder == "/etc" || (err == nil && isPublicFolder(info) && isReachableByAll(filepath.Dir(folder)))
}

// copyPublic copies what any user may read. Links stay links, and so lead only to what the box has.
func (b base) copyPublic(from, dir string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // the host lacks it, or keeps it from us
		}
		info, err := entry.Info()
		isHidden := slices.ContainsFunc(b.hidden, func(hidden string) bool { return isWithin(hidden, path) })
		if err != nil || isHidden || info.Mode()&0o004 == 0 || (entry.IsDir() && !isPublicFolder(info)) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		to := filepath.Join(dir, path)
		if path == from {
			if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
				return err
			}
		}
		switch {
		case entry.IsDir():
			return os.Mkdir(to, 0o755)
		case entry.Type() == fs.ModeSymlink:
			if target, err := os.Readlink(path); err == nil {
				return os.Symlink(target, to)
			}
		case entry.Type().IsRegular() && info.Size() <= maxEtcFile:
			if content, err := os.ReadFile(path); err == nil {
				return os.WriteFile(to, content, info.Mode().Perm()|0o600)
			}
		}
		return nil
	})
}

// handOver gives everything to the box's root, with modes that owe nothing to the server's umask.
func (b base) handOver(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err = errors.Join(err, os.Lchown(path, b.ids.rootUID(), b.ids.rootGID())); err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		switch name := strings.TrimPrefix(path, dir); {
		case name == "/tmp" || name == "/var/tmp":
			return os.Chmod(path, fs.ModeSticky|0o777)
		case info.Mode()&0o100 != 0:
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}
