package berth_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// A store's archive has a home, a backup of it, and the memory of its server.
const (
	storedHome   = "home"
	storedBackup = "backup.berth"
	storedMemory = "memory.json"
	// storedBoxRoot stands for the owner of a box's files, whose id differs between machines.
	storedBoxRoot = 1
)

// notStored is what each start of a server or a box makes for its machine.
var notStored = regexp.MustCompile(`^(reserve|run|local/guests|local/bases)(/|$)|\.work/`)

func packStore(t *testing.T, dir string, backup []byte, known *memory) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	archive := tar.NewWriter(zipped)
	machine, _ := os.Hostname()
	add := func(header *tar.Header, content []byte) {
		for _, ours := range []string{filepath.Dir(dir), testenv.InRepository(t, "."), `"` + machine + `"`} {
			if strings.Contains(header.Linkname+string(content), ours) {
				t.Fatalf("%s names %s", header.Name, ours)
			}
		}
		header.Size, header.Format = int64(len(content)), tar.FormatPAX
		want.NoError(t, archive.WriteHeader(header))
		want.NoError(t, failure(archive.Write(content)))
	}
	remembered, err := json.MarshalIndent(known, "", " ")
	want.NoError(t, err)
	add(&tar.Header{Name: storedMemory, Mode: 0o600, ModTime: known.MadeAt}, remembered)
	add(&tar.Header{Name: storedBackup, Mode: 0o600, ModTime: known.MadeAt}, backup)
	want.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSocket || notStored.MatchString(name) {
			return err
		}
		info, err := entry.Info()
		want.NoError(t, err)
		target, _ := os.Readlink(filepath.Join(dir, name))
		header, err := tar.FileInfoHeader(info, target)
		want.NoError(t, err)
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(filepath.Join(dir, name))
		}
		add(&tar.Header{
			Typeflag: header.Typeflag, Name: filepath.Join(storedHome, name), Linkname: target, Mode: header.Mode, ModTime: header.ModTime,
			Uid: min(header.Uid, storedBoxRoot), Gid: min(header.Gid, storedBoxRoot),
		}, content)
		return err
	}))
	want.NoError(t, errors.Join(archive.Close(), zipped.Close()))
	return packed.Bytes()
}

// unpackStore gives the files of boxes to that user and group.
func unpackStore(t *testing.T, path, dir string, boxUID, boxGID int) {
	packed, err := os.ReadFile(path)
	want.NoError(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	want.NoError(t, err)
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		want.NoError(t, err)
		to := filepath.Join(dir, header.Name)
		switch header.Typeflag {
		case tar.TypeDir:
			want.NoError(t, errors.Join(os.Mkdir(to, 0o700), os.Chmod(to, header.FileInfo().Mode())))
		case tar.TypeSymlink:
			want.NoError(t, os.Symlink(header.Linkname, to))
		case tar.TypeReg:
			content, err := io.ReadAll(archive)
			want.NoError(t, errors.Join(err, os.WriteFile(to, content, 0o600), os.Chmod(to, header.FileInfo().Mode()), os.Chtimes(to, header.ModTime, header.ModTime)))
		default:
			t.Fatalf("%s is of the type %c", header.Name, header.Typeflag)
		}
		uid, gid := map[int]int{0: -1, storedBoxRoot: boxUID}, map[int]int{0: -1, storedBoxRoot: boxGID}
		want.NoError(t, os.Lchown(to, uid[header.Uid], gid[header.Gid]))
	}
}
