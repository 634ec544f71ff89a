// Dist builds what a release publishes: an archive for each system, Debian packages, and their checksums. `make dist` runs it.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	mainPackage = "./cmd/berth"
	sumsFile    = "SHA256SUMS"
)

func main() {
	version := flag.String("version", "", "the version, as `git describe` gives it")
	dir := flag.String("dir", "dist", "the folder to write to")
	flag.Parse()
	if err := run(*version, *dir, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(version, dir string, targets []string) error {
	scratch, err := os.MkdirTemp("", "berth-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	// With the commit's time, the same commit gives the same bytes.
	stamp, err := exec.Command("git", "log", "-1", "--format=%ct").Output()
	seconds, notNumber := strconv.ParseInt(strings.TrimSpace(string(stamp)), 10, 64)
	if err != nil || notNumber != nil {
		return errors.New("git does not know the last commit: run this in a clone of the repository")
	}
	r := release{version: version, time: time.Unix(seconds, 0).UTC(), source: os.DirFS("."), build: func(t target) ([]byte, error) {
		return compile(t, version, filepath.Join(scratch, t.os+"-"+t.arch))
	}, notices: noticesOfBuilds}
	packages, err := r.packages(targets)
	if err != nil {
		return err
	}
	return publish(dir, packages)
}

func (t target) goCommand(args ...string) *exec.Cmd {
	command := exec.Command("go", args...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.os, "GOARCH="+t.arch), os.Stderr
	return command
}

func compile(t target, version, path string) ([]byte, error) {
	if program, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return program, err // one build is the guest of several
	}
	fmt.Println("building for", t)
	build := t.goCommand("build", "-trimpath", "-ldflags=-s -w -X github.com/berthworks/berth.version="+version, "-o", path, mainPackage)
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("the build for %s: %w", t, err)
	}
	return os.ReadFile(path)
}

// publish writes the checksums last, in the form that `sha256sum -c` reads.
func publish(dir string, packages map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		if err := os.WriteFile(filepath.Join(dir, name), packages[name], 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(packages[name]), name)
	}
	fmt.Printf("%s", sums)
	return os.WriteFile(filepath.Join(dir, sumsFile), sums, 0o644)
}
