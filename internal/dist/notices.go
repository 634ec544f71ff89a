package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesFile = "THIRD-PARTY-NOTICES.txt"

const noticesHead = `The programs in this package are built with the libraries below, each under its own terms.
Their source is unchanged. "go mod download MODULE@VERSION" fetches that of a module.
`

var noticeName = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents)s?([-._].*)?$`)

// linkedPackage is one of another's in a program. Its library is a module at a version, or a release of Go, and lies in root.
type linkedPackage struct{ library, root, dir string }

func noticesOfBuilds(builds []target) ([]byte, error) {
	var all []linkedPackage
	for _, t := range builds {
		linked, err := linkedPackages(t, mainPackage)
		if err != nil {
			return nil, err
		}
		all = append(all, linked...)
	}
	return notices(all)
}

// linkedPackages lists those of the program in that folder, as it is built for a target.
func linkedPackages(t target, program string) (linked []linkedPackage, _ error) {
	toolchain, err := t.goCommand("env", "GOVERSION", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	version, goRoot, _ := strings.Cut(strings.TrimSpace(string(toolchain)), "\n")
	const format = "{{if .Standard}}\t\t{{.Dir}}{{else if not .Module.Main}}{{.Module.Path}}@{{.Module.Version}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}"
	listed, err := t.goCommand("list", "-deps", "-f", format, program).Output()
	if err != nil {
		return nil, fmt.Errorf("the list of packages for %s: %w", t, err)
	}
	for line := range strings.SplitSeq(string(listed), "\n") {
		if fields := strings.Split(line, "\t"); len(fields) == 3 && fields[0] == "" {
			linked = append(linked, linkedPackage{"Go's runtime and standard library, " + version, goRoot, fields[2]})
		} else if len(fields) == 3 {
			linked = append(linked, linkedPackage{fields[0], fields[1], fields[2]})
		}
	}
	return linked, nil
}

// noticeFiles are those in the package's folder and above it, since a part of a library may have terms of its own.
func (p linkedPackage) noticeFiles() (names []string, _ error) {
	below, err := filepath.Rel(p.root, p.dir)
	if err != nil || !filepath.IsLocal(below) {
		return nil, fmt.Errorf("%s is not in %s", p.dir, p.root)
	}
	for ; ; below = filepath.Dir(below) {
		entries, err := os.ReadDir(filepath.Join(p.root, below))
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && noticeName.MatchString(name) && filepath.Ext(name) != ".go" {
				names = append(names, filepath.ToSlash(filepath.Join(below, name)))
			}
		}
		if err != nil || below == "." {
			return names, err
		}
	}
}

// notices joins the licences and notices of the packages, each once and word for word.
func notices(linked []linkedPackage) ([]byte, error) {
	paths := map[string]string{} // by heading
	for _, p := range linked {
		names, err := p.noticeFiles()
		if err != nil {
			return nil, err
		} else if len(names) == 0 {
			return nil, fmt.Errorf("%s has no licence file in %s, and cannot be passed on without one", p.library, p.root)
		}
		for _, name := range names {
			paths[p.library+": "+name] = filepath.Join(p.root, name)
		}
	}
	joined, rule := []byte(noticesHead), strings.Repeat("=", 80)
	var unread error
	for _, heading := range slices.Sorted(maps.Keys(paths)) {
		text, err := os.ReadFile(paths[heading])
		joined, unread = fmt.Appendf(joined, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, heading, bytes.TrimRight(text, "\r\n")), errors.Join(unread, err)
	}
	return joined, unread
}
