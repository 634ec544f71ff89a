package testenv

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

var imagePrograms = []string{"bash", "curl", "getent", "python3"}

// lookPath finds the system's own program, and no wrapper that a user has put in front of it.
func lookPath(name string) (path string, err error) {
	for _, folder := range filepath.SplitList(systemPath) {
		if path, err = exec.LookPath(filepath.Join(folder, name)); err == nil {
			break
		}
	}
	return path, err
}

// defaultImage is a root file system, made of this machine's programs and their libraries.
func defaultImage(t testing.TB) io.Reader {
	var packed bytes.Buffer
	archive, has := tar.NewWriter(&packed), map[string]bool{}
	add := func(header tar.Header, content []byte) {
		if !has[header.Name] {
			has[header.Name], header.Size, header.Name = true, int64(len(content)), header.Name[1:]
			must(t, archive.WriteHeader(&header))
			_, err := archive.Write(content)
			must(t, err)
		}
	}
	copyFile := func(from, to string) {
		if content, err := os.ReadFile(from); err == nil {
			add(tar.Header{Name: to, Mode: 0o755}, content)
		}
	}
	words := func(program string, args ...string) []string {
		said, _ := exec.CommandContext(t.Context(), program, args...).Output() // ldd fails for a static program
		return strings.Fields(string(said))
	}
	for folder, mode := range map[string]int64{"/tmp/": 0o1777, "/root/": 0o700, "/etc/": 0o755, "/bin/": 0o755} {
		add(tar.Header{Name: folder, Mode: mode, Typeflag: tar.TypeDir}, nil)
	}
	add(tar.Header{Name: "/etc/passwd", Mode: 0o644}, []byte("root:x:0:0::/root:/bin/sh\n"))
	add(tar.Header{Name: "/etc/group", Mode: 0o644}, []byte("root:x:0:\n"))
	for _, name := range append([]string{"busybox"}, imagePrograms...) {
		path, _ := lookPath(name)
		copyFile(path, "/usr/bin/"+name)
		for _, library := range words("ldd", path) {
			if filepath.IsAbs(library) {
				copyFile(library, library)
			}
		}
	}
	add(tar.Header{Name: "/bin/bash", Linkname: "/usr/bin/bash", Typeflag: tar.TypeSymlink}, nil)
	for _, applet := range words("busybox", "--list") {
		add(tar.Header{Name: "/bin/" + applet, Linkname: "/usr/bin/busybox", Typeflag: tar.TypeSymlink}, nil)
	}
	// Only the modules that a small server needs.
	python, _ := lookPath("python3")
	for _, module := range words(python, "-Sc", `import sys, os, socket, struct, time, encodings.idna
for m in list(sys.modules.values()): print(getattr(m, "__file__", None) or "", getattr(m, "__cached__", None) or "")
print(os.path.dirname(os.__file__) + "/os.py")`) {
		copyFile(module, module)
	}
	must(t, archive.Close())
	return &packed
}
