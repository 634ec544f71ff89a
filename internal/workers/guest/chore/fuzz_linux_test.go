package chore

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

func unpackInto(t *testing.T, kind Kind, site testfuzz.Site, stream []byte) error {
	chore := New(kind, "", site.Dir)
	chore.Root = Owner{uint32(os.Getuid()), uint32(os.Getgid())}
	_, err := chore.Run(t.Context(), bytes.NewReader(stream), nil)
	return err
}

// FuzzLayer wants nothing around an image's tree to change.
func FuzzLayer(f *testing.F) {
	testfuzz.AddScripts(f)
	f.Fuzz(func(t *testing.T, script string) {
		site := testfuzz.NewSite(t)
		_ = unpackInto(t, Layer, site, site.Archive(t, script))
	})
}

// FuzzImport reads a script as the records of a workspace. It wants nothing around the folder to change, and a refusal
// to say that the stream is malformed.
func FuzzImport(f *testing.F) {
	testfuzz.AddScripts(f)
	f.Add("5 a\n0 b\ne\n1 c workspace/a/b\n2 d ../../outside\n1 f workspace/d/file")
	f.Add("e\ns outside\n5 home\n= file")
	types := map[byte]string{
		tar.TypeDir: recordFolder, tar.TypeReg: recordFile, tar.TypeSymlink: recordSymlink, tar.TypeLink: recordLink, tar.TypeFifo: recordPipe,
		'e': recordEnd, 's': recordSince, '=': recordSame, 'd': recordData,
	}
	f.Fuzz(func(t *testing.T, script string) {
		site, depth := testfuzz.NewSite(t), 1
		var stream bytes.Buffer
		records := json.NewEncoder(&stream)
		for _, entry := range site.Entries(t, "5 "+Workspace+"\n"+script) {
			r := record{Type: types[entry.Typeflag], Name: []byte(entry.Name), Value: []byte(entry.Linkname), Mode: 0o700}
			want.NoError(t, records.Encode(r))
			if depth += map[string]int{recordFolder: 1, recordEnd: -1}[r.Type]; r.Type == recordFile {
				want.NoError(t, records.Encode(record{Type: recordEnd}))
			}
		}
		for range depth {
			want.NoError(t, records.Encode(record{Type: recordEnd}))
		}
		if err := unpackInto(t, Import, site, stream.Bytes()); err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
	})
}

func entryOf(mode fs.FileMode, content string) Entry {
	return Entry{mode, int64(len(content)), sha256.Sum256([]byte(content))}
}

func entriesIn(t *testing.T, dir string) map[string]Entry {
	all := map[string]Entry{}
	want.NoError(t, filepath.WalkDir(dir, func(path string, found fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(path, dir+"/"); {
		case err != nil:
		case found.IsDir():
			all[name] = Entry{Mode: fs.ModeDir}
		case found.Type() == fs.ModeSymlink:
			target, err := os.Readlink(path)
			all[name] = entryOf(fs.ModeSymlink, target)
			return err
		default:
			content, err := os.ReadFile(path)
			all[name] = entryOf(0o644, string(content))
			return err
		}
		return err
	}))
	return all
}

// FuzzEdit reads a script as changes to a small workspace, in a stream that may be cut off. It wants all of them made or
// none, and nothing around the folder to change.
func FuzzEdit(f *testing.F) {
	for _, script := range []string{
		"0 a/b\n2 c a\nw file", "x file\n0 file/in\nl link\n0 link/file", "0 dir\nx dir/file\n5 dir", "0 ../../outside/new", "w link/file", "2 a ../../outside\n0 a/new",
		"0 a/b\n0 a", "x file\nx file", "x file\nn a", "W file", "x dir/file\n5 file\n0 file/in", "w file\n0 dir\n5 dir/file\n5 dir", "w file\n0 a/" + strings.Repeat("b", 256),
	} {
		f.Add(script, uint8(0))
	}
	f.Add("x file\n0 a", uint8(2))
	const outside, longest = "../../outside", 2000 // so that a path can still be listed
	old, made, folder := entryOf(0o644, "old"), entryOf(0o644, "new"), Entry{Mode: fs.ModeDir}
	was := map[byte]Entry{'w': old, 'x': old, 'l': entryOf(fs.ModeSymlink, outside), '5': folder, 'W': folder}
	f.Fuzz(func(t *testing.T, script string, cut uint8) {
		site := testfuzz.NewSite(t)
		workspace := filepath.Join(site.Dir, Workspace)
		want.NoError(t, errors.Join(os.MkdirAll(workspace+"/dir", 0o700), os.Symlink(outside, workspace+"/link"),
			os.WriteFile(workspace+"/file", []byte("old"), 0o600), os.WriteFile(workspace+"/dir/file", []byte("old"), 0o600)))
		before, wanted := entriesIn(t, workspace), entriesIn(t, workspace)
		var stream bytes.Buffer
		var changes []Change
		for _, entry := range site.Entries(t, script[:min(len(script), longest)]) {
			c, content := Change{Path: append([]byte{}, entry.Name...), Was: was[entry.Typeflag]}, ""
			switch entry.Typeflag {
			case '0', 'w', 'W':
				c.Becomes, content = made, "new"
			case '2':
				c.Becomes, content = entryOf(fs.ModeSymlink, entry.Linkname), entry.Linkname
			}
			want.NoError(t, json.NewEncoder(&stream).Encode(c))
			stream.WriteString(content)
			changes = append(changes, c)
		}
		stream.WriteString("{}\n")
		err := unpackInto(t, Edit, site, stream.Bytes()[:max(stream.Len()-int(cut), 0)])
		after := entriesIn(t, workspace)
		if err != nil || cut > 0 {
			want.Equal(t, err != nil, true)
			want.Equal(t, after, before)
			return
		}
		for _, c := range changes {
			if !c.Was.Mode.IsDir() {
				want.Equal(t, before[string(c.Path)] == c.Was || before[string(c.Path)] == folder, true)
				delete(wanted, string(c.Path))
			}
		}
		for _, c := range changes {
			if c.Becomes.Mode != 0 {
				want.Equal(t, after[string(c.Path)], c.Becomes)
				want.Equal(t, c.Was != folder, true) // which would have gone unchecked
				wanted[string(c.Path)] = c.Becomes
			}
		}
		for _, all := range []map[string]Entry{after, wanted} {
			maps.DeleteFunc(all, func(_ string, entry Entry) bool { return entry == folder })
		}
		want.Equal(t, after, wanted)
	})
}
