package chore

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"os"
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
