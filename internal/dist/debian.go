package main

import (
	"crypto/md5"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const control = `Package: berth
Version: %s
Architecture: %s
Maintainer: The berth project
Installed-Size: %d
Recommends: ca-certificates, git, uidmap
Section: devel
Priority: optional
Homepage: https://github.com/berthworks/berth
Description: isolated sandboxes for coding agents, with a durable history
 Berth runs commands in sandboxes, called boxes, and keeps every step as an
 event in a hash-chained log. It needs no daemon, no image and no root.
`

var described = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(?:-(.*?))??(?:-(\d+-g[0-9a-f]+(?:-dirty)?|dirty))?$`)

// debianVersion sorts a pre-release before its release, and later commits after it. An untagged commit is before all.
func debianVersion(version string) string {
	parts := described.FindStringSubmatch(version)
	if parts == nil {
		parts = []string{"", "0", version, ""}
	}
	version = parts[1]
	if parts[2] != "" {
		version += "~" + parts[2]
	}
	if parts[3] != "" {
		version += "+" + parts[3]
	}
	return strings.ReplaceAll(version, "-", ".") // a hyphen would start Debian's own revision
}

// debianPackage keeps a guest beside the program, where it is looked for, and off the PATH.
func (r release) debianPackage(t target, programs, papers []file) ([]byte, error) {
	files := slices.Concat(under("usr/lib/berth", programs), under("usr/share/doc/berth", papers))
	var sums []byte
	kib := 0
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.content), f.name)
		kib += (len(f.content) + 1023) / 1024
	}
	data, err := tarred(under(".", append(files, file{name: "usr/bin/berth", target: "../lib/berth/berth"})), r.time)
	if err != nil {
		return nil, err
	}
	about, err := tarred([]file{
		{name: "./control", mode: 0o644, content: fmt.Appendf(nil, control, debianVersion(r.version), t.arch, kib)},
		{name: "./md5sums", mode: 0o644, content: sums},
	}, r.time)

	// The whole is an archive of ar(1), whose members start at even offsets.
	whole := []byte("!<arch>\n")
	for _, member := range []file{{name: "debian-binary", content: []byte("2.0\n")}, {name: "control.tar.gz", content: about}, {name: "data.tar.gz", content: data}} {
		whole = fmt.Appendf(whole, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", member.name, r.time.Unix(), 0, 0, "100644", len(member.content))
		if whole = append(whole, member.content...); len(whole)%2 == 1 {
			whole = append(whole, '\n')
		}
	}
	return whole, err
}
