package image

import (
	"archive/tar"
	"bytes"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

// FuzzReference wants a completed reference to stay as it is. Nothing is fetched.
func FuzzReference(f *testing.F) {
	for _, seed := range []string{"tools", "a.test:5000/b/c:1.0", "a.test/b@sha256:" + strings.Repeat("0", 64), "A/b", "a:", "[::1]:1/aa", "a.test/../b", "a.test/b:1@"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		reference, err := Parse(text)
		if testfuzz.Refused(t, err) {
			return
		}
		again, err := Parse(reference.String())
		want.NoError(t, err)
		want.Equal(t, again.String(), reference.String())
	})
}

// FuzzLayer wants what Unpack promises of the entries that it passes on.
func FuzzLayer(f *testing.F) {
	testfuzz.AddScripts(f)
	f.Fuzz(func(t *testing.T, script string) {
		var passed bytes.Buffer
		if new(unpacking).filter(bytes.NewReader(testfuzz.Site{}.Archive(t, script)), &passed) != nil {
			return
		}
		for _, entry := range testfuzz.List(t, &passed) {
			isLocal := func(name string) bool {
				return name == path.Clean(name) && !strings.HasPrefix(name+"/", "../") && name[0] != '/'
			}
			if !isLocal(entry.Name) || entry.Typeflag == tar.TypeLink && !isLocal(entry.Linkname) || entry.Mode&0o4000 != 0 ||
				!bytes.ContainsRune([]byte{tar.TypeReg, tar.TypeDir, tar.TypeLink, tar.TypeSymlink, tar.TypeFifo}, rune(entry.Typeflag)) {
				t.Fatalf("it passes on %+v", entry)
			}
		}
	})
}

// FuzzArchive overwrites a stretch of an image's archive, and wants a refusal or else the files that the image had.
func FuzzArchive(f *testing.F) {
	sample := testimage.Image{}.With(testimage.File("a", "content"))
	f.Add(true, uint16(0), []byte{})
	f.Add(false, uint16(0), []byte{})
	f.Add(false, uint16(520), []byte("[]"))
	f.Fuzz(func(t *testing.T, saved bool, at uint16, overwrite []byte) {
		testfuzz.Frugal(t, len(overwrite))
		file := sample.Layout()
		if saved {
			file = sample.Saved()
		}
		copy(file[int(at)%len(file):], overwrite)
		found, err := OpenArchive(t.Context(), testimage.Write(t, file))
		if testfuzz.Refused(t, err) {
			return
		}
		defer found.Close()
		var layers bytes.Buffer
		_, err = found.Unpack(t.Context(), nil, func(layer io.Reader) error {
			_, err := layers.ReadFrom(layer)
			return err
		})
		if !testfuzz.Refused(t, err) {
			want.Contains(t, layers.String(), "content")
		}
	})
}
