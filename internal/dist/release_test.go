package main

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// sample has the name of a target in place of its build, which takes minutes.
var sample = release{
	version: "v1.2.3", time: time.Unix(1_700_000_000, 0).UTC(),
	source:  fstest.MapFS{"README.md": {Data: []byte("read")}, "docs/a.md": {Data: []byte("page")}, "go.mod": {}},
	build:   func(t target) ([]byte, error) { return []byte(t.String()), nil },
	notices: func(builds []target) ([]byte, error) { return fmt.Append(nil, len(builds), builds[len(builds)-1]), nil },
}

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testenv.Missing(t, program, "install it with the system's package manager")
	}
	command := exec.Command(program, args...)
	command.Dir = dir
	printed, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v: %s", program, args, err, printed)
	}
	return string(printed)
}

// listing has each file's name and content, with a star for one that can be run.
func listing(t *testing.T, tree fs.FS, top string) string {
	var files []string
	want.NoError(t, fs.WalkDir(tree, top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := fs.Stat(tree, name)
		want.NoError(t, err)
		content, err := fs.ReadFile(tree, name)
		files = append(files, strings.TrimPrefix(name, top+"/")+strings.Repeat("*", int(info.Mode()&1))+"="+string(content))
		return err
	}))
	return strings.Join(files, " ")
}

func TestEachPackageHasItsProgramItsGuestsTheirNoticesAndTheManual(t *testing.T) {
	packages, err := sample.packages(nil)
	want.NoError(t, err)
	dir := t.TempDir()
	want.NoError(t, publish(dir, packages))
	want.Equal(t, strings.Count(output(t, dir, "sha256sum", "--strict", "-c", sumsFile), "OK"), 7)

	const amd64, arm64 = " berth-linux-amd64*=linux/amd64", " berth-linux-arm64*=linux/arm64"
	for system, programs := range map[string]string{
		"linux_amd64": "berth*=linux/amd64", "linux_arm64": "berth*=linux/arm64" + amd64,
		"darwin_amd64": "berth*=darwin/amd64" + amd64, "darwin_arm64": "berth*=darwin/arm64" + amd64 + arm64,
	} {
		output(t, dir, "tar", "xzf", "berth_1.2.3_"+system+".tar.gz")
		terms := fmt.Sprintf("%s=%d %s ", noticesFile, strings.Count(programs, "*"), strings.Replace(system, "_", "/", 1))
		want.Equal(t, listing(t, os.DirFS(dir), "berth_1.2.3_"+system), "README.md=read "+terms+programs+" docs/a.md=page")
	}
	windows, err := zip.OpenReader(filepath.Join(dir, "berth_1.2.3_windows_amd64.zip"))
	want.NoError(t, err)
	defer windows.Close()
	want.Equal(t, listing(t, windows, "berth_1.2.3_windows_amd64"), "README.md=read "+noticesFile+"=2 windows/amd64"+amd64+" berth.exe*=windows/amd64 docs/a.md=page")

	want.Equal(t, output(t, dir, "dpkg-deb", "--field", "berth_1.2.3_arm64.deb", "Version", "Architecture"), "Version: 1.2.3\nArchitecture: arm64\n")
	output(t, dir, "dpkg-deb", "--raw-extract", "berth_1.2.3_arm64.deb", "root")
	output(t, filepath.Join(dir, "root"), "md5sum", "--strict", "-c", "DEBIAN/md5sums")
	want.Equal(t, listing(t, os.DirFS(dir), "root/usr"), "bin/berth*=linux/arm64 lib/berth/berth*=linux/arm64 lib/berth/berth-linux-amd64*=linux/amd64 "+
		"share/doc/berth/README.md=read share/doc/berth/"+noticesFile+"=2 linux/arm64 share/doc/berth/docs/a.md=page")

	again, err := sample.packages(nil)
	want.NoError(t, err)
	want.Equal(t, again, packages)
}

func TestOnlyChosenTargetsAreBuiltAndBadChoicesAreRefused(t *testing.T) {
	r := sample
	r.build = func(t target) ([]byte, error) {
		if t != (target{"linux", "amd64"}) {
			return nil, errors.New("planted")
		}
		return nil, nil
	}
	packages, err := r.packages([]string{"linux/amd64"})
	want.NoError(t, err)
	want.Equal(t, slices.Sorted(maps.Keys(packages)), []string{"berth_1.2.3_amd64.deb", "berth_1.2.3_linux_amd64.tar.gz"})
	for name, words := range map[string]string{"linux/arm64": "planted", "plan9/386": "choose from [linux/amd64 "} {
		_, err = r.packages([]string{name})
		want.Contains(t, err.Error(), words)
	}
	for _, r.version = range []string{"", "v1 -X a=b", "../v1"} {
		_, err = r.packages(nil)
		want.Contains(t, err.Error(), "is no version")
	}
}

func TestDpkgSortsVersionsAsTheyWereMade(t *testing.T) {
	versions := []string{"9d707da-dirty", "v0.1.0-rc.1", "v0.1.0-rc.1-2-gabc1234", "v0.1.0-rc.2", "v0.1.0", "v0.1.0-2-gfff1234", "v0.1.0-10-gabc1234-dirty", "v0.1.1"}
	for i, later := range versions[1:] {
		want.Equal(t, output(t, ".", "dpkg", "--compare-versions", debianVersion(versions[i]), "lt", debianVersion(later)), "")
	}
}
