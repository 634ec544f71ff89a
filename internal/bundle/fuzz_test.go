package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

func zipped(t *testing.T, data []byte) io.Reader {
	var file bytes.Buffer
	w, _ := gzip.NewWriterLevel(&file, gzip.NoCompression)
	_, err := w.Write(data)
	want.NoError(t, errors.Join(err, w.Close()))
	return &file
}

// FuzzRead wants no name to lead out of the workspace, whatever entries lie between a bundle's first parts and its last.
func FuzzRead(f *testing.F) {
	for _, script := range []string{"5 workspace/a\n0 workspace/a/b\n2 workspace/c /", "0 workspace/../a", "0 workspace//a", "0 other", "5 workspace/", "g workspace/a", "7 workspace/a/", "0 workspace/\xe8"} {
		f.Add(`{"format":1}`, script)
	}
	f.Add(`{"format":2}`, "")
	f.Fuzz(func(t *testing.T, about, script string) {
		testfuzz.Frugal(t, len(about+script))
		var archive, workspace bytes.Buffer
		w := tar.NewWriter(&archive)
		want.NoError(t, errors.Join(put(w, aboutName, []byte(about), time.Time{}), put(w, historyName, nil, time.Time{}), w.Flush()))
		const endMark = 1024
		entries := testfuzz.Site{}.Archive(t, script)
		archive.Write(entries[:len(entries)-endMark])
		want.NoError(t, errors.Join(put(w, leftOutName, []byte("[]"), time.Time{}), w.Close()))

		r, err := Open(zipped(t, archive.Bytes()))
		if testfuzz.Refused(t, err) || testfuzz.Refused(t, r.Workspace(&workspace)) {
			return
		}
		for _, entry := range testfuzz.List(t, &workspace) {
			want.Equal(t, filepath.IsLocal(entry.Name), true)
		}
	})
}
