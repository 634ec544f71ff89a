package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/keyfile"
	"github.com/berthworks/berth/internal/nodelink"
)

// syncEvery keeps the last sync of a large file short, since its sender would take that for silence.
const syncEvery = 8 << 20

// checked reads a file's content, and fails with errDamaged in the place of its end if that is not the file's.
type checked struct {
	from     io.Reader
	file     file
	expected string // the SHA-256, if it is known
	progress func()

	hash     hash.Hash
	material []byte // of a key
}

func check(from io.Reader, f file, progress func()) *checked {
	c := &checked{from: from, file: f, progress: progress, hash: sha256.New()}
	if f.kind == blobFile {
		c.expected = f.name()
	}
	return c
}

func (c *checked) sum() string { return hex.EncodeToString(c.hash.Sum(nil)) }

func (c *checked) Read(into []byte) (int, error) {
	n, err := c.from.Read(into)
	c.progress()
	c.hash.Write(into[:n])
	ended := err == io.EOF
	if c.file.kind == keyFile {
		c.material = append(c.material, into[:n]...)
		if len(c.material) > keyfile.Size || ended && !keyfile.Intact(c.file.name(), c.material) {
			return 0, errDamaged
		}
	}
	if ended && c.expected != "" && c.sum() != c.expected {
		return 0, errDamaged
	}
	return n, err
}

func (s *store) open(f file, progress func()) (*checked, io.Closer, error) {
	stored, err := os.Open(s.home.Path(f.path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, errAbsent
	} else if err != nil {
		return nil, nil, err
	}
	content := check(stored, f, progress)
	if f.kind == uploadFile {
		sum, _ := os.ReadFile(s.home.Path(f.path + sumSuffix)) // it has none until it is first sent
		if len(sum) == 2*sha256.Size && !bytes.Contains(sum, []byte{0}) {
			content.expected = string(sum)
		}
	}
	return content, stored, nil
}

func (s *store) verify(f file) error {
	content, stored, err := s.open(f, func() {})
	if err != nil {
		return err
	}
	defer stored.Close()
	_, err = io.Copy(io.Discard, content)
	return err
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// send writes a file's content and then its SHA-256. The other end hears of it if the file is absent or damaged.
func (s *store) send(stream *nodelink.Stream, f file, progress func()) error {
	content, stored, err := s.open(f, progress)
	if err != nil {
		return stream.SendContent(failedReader{err})
	}
	defer stored.Close()
	if err := stream.SendContent(content); err != nil {
		return err
	}
	if content.expected == "" && f.kind == uploadFile {
		s.mu.Lock()
		if !s.buried(f) {
			_ = s.noteSum(f, content.sum()) // or it is noted the next time
		}
		s.mu.Unlock()
	}
	return stream.Reply(content.sum(), nil)
}

// receive stores what send writes, whole and durably or not at all.
func (s *store) receive(ctx context.Context, stream *nodelink.Stream, f file, progress func()) error {
	if err := s.prepare(); err != nil {
		return err
	}
	folder, _, _ := strings.Cut(f.path, "/")
	staged, err := os.CreateTemp(s.home.Path(folder), stagedPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = keyfile.Destroy(staged.Name()) }() // or else the next link does
	content := check(stream.Content(), f, progress)
	for err == nil {
		if _, err = io.CopyN(staged, content, syncEvery); err == nil {
			err = staged.Sync()
		}
	}
	var sum string
	if err == io.EOF { //nolint:errorlint // only the bare one is an end
		err = errors.Join(stream.Await(&sum), staged.Sync())
	}
	if err = errors.Join(err, staged.Close()); err != nil {
		return err
	}
	if sum != content.sum() {
		return errDamaged
	}
	if err := s.place(ctx, staged.Name(), f, sum); err != nil {
		return err
	}
	err = hostfs.SyncDir(filepath.Dir(s.home.Path(f.path)))
	if err == nil && f.kind == blobFile {
		err = hostfs.SyncDir(s.home.Path(home.Blobs))
	}
	if s.isBuried(f) {
		return errDeleted
	}
	return err
}
