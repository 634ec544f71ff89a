package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"
)

type target struct{ os, arch string }

func (t target) String() string { return t.os + "/" + t.arch }

var allTargets = []target{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}}

// guests are the other builds that a target's boxes can need: Docker's run on its own processor, and E2B's on amd64.
func (t target) guests() []target {
	return slices.DeleteFunc(slices.Compact([]target{{"linux", "amd64"}, {"linux", t.arch}}), func(guest target) bool { return guest == t })
}

func chooseTargets(names []string) (chosen []target, _ error) {
	if len(names) == 0 {
		return allTargets, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(allTargets, func(t target) bool { return t.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is no target: choose from %v", name, allTargets)
		}
		chosen = append(chosen, allTargets[i])
	}
	return chosen, nil
}

type release struct {
	version string
	time    time.Time
	source  fs.FS
	build   func(target) ([]byte, error)
	notices func(builds []target) ([]byte, error)
}

// packages returns the contents of a release's files by name.
func (r release) packages(targetNames []string) (map[string][]byte, error) {
	if !regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]*$`).MatchString(r.version) {
		return nil, fmt.Errorf("%q is no version: tag the commit, or give one such as VERSION=v1.2.3", r.version)
	}
	targets, err := chooseTargets(targetNames)
	if err != nil {
		return nil, err
	}
	manual, err := r.manual()
	if err != nil {
		return nil, err
	}
	packages := map[string][]byte{}
	for _, t := range targets {
		programs, err := r.programs(t)
		if err != nil {
			return nil, err
		}
		terms, err := r.notices(append(t.guests(), t))
		if err != nil {
			return nil, err
		}
		papers := append(slices.Clip(manual), file{name: noticesFile, mode: 0o644, content: terms})
		name := fmt.Sprintf("berth_%s_%s_%s", strings.TrimPrefix(r.version, "v"), t.os, t.arch)
		if files := under(name, slices.Concat(programs, papers)); t.os == "windows" {
			packages[name+".zip"], err = zipped(files, r.time)
		} else {
			packages[name+".tar.gz"], err = tarred(files, r.time)
		}
		if t.os == "linux" && err == nil {
			packages[fmt.Sprintf("berth_%s_%s.deb", debianVersion(r.version), t.arch)], err = r.debianPackage(t, programs, papers)
		}
		if err != nil {
			return nil, err
		}
	}
	return packages, nil
}

func (r release) programs(t target) ([]file, error) {
	name := "berth"
	if t.os == "windows" {
		name += ".exe"
	}
	program, err := r.build(t)
	files := []file{{name: name, mode: 0o755, content: program}}
	for _, guest := range t.guests() {
		if err == nil {
			program, err = r.build(guest)
			files = append(files, file{name: "berth-linux-" + guest.arch, mode: 0o755, content: program})
		}
	}
	return files, err
}

func (r release) manual() (files []file, err error) {
	for _, pattern := range []string{"README.md", "LICENSE*", "docs/*.*"} {
		names, _ := fs.Glob(r.source, pattern) // the patterns are well formed
		for _, name := range names {
			content, unread := fs.ReadFile(r.source, name)
			files, err = append(files, file{name: name, mode: 0o644, content: content}), errors.Join(err, unread)
		}
	}
	return files, err
}
