package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/berthworks/berth/internal/home"
)

const (
	namesPerRead = 1024
	// unsound marks a key that is damaged.
	unsound = 1
)

// A folder's names fall into 256 buckets by their hashes. Two ends compare a tally of each bucket, and list only those
// that differ.
type tally struct {
	Count int    `json:"count"`
	Sum   uint64 `json:"sum"`
}

type tallies map[uint8]tally

// marks holds a number by each name: for a folder of blobs one that follows from the names in it, and for a sound file 0.
type marks map[string]uint64

type listing struct {
	Folder  string `json:"folder"`
	Buckets []byte `json:"buckets"`
}

func hashOf(name string, mark uint64) (bucket uint8, sum uint64) {
	hash := sha256.Sum256([]byte(name))
	return hash[0], binary.BigEndian.Uint64(hash[1:]) ^ mark
}

func eachName(dir string, visit func(name string) error) error {
	folder, err := os.Open(dir)
	if err == nil {
		defer folder.Close()
	}
	for err == nil {
		var names []string
		names, err = folder.Readdirnames(namesPerRead)
		for _, name := range names {
			if err := visit(name); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// eachFile skips whatever is not mirrored.
func (s *store) eachFile(ctx context.Context, folder string, progress func(), visit func(file) error) error {
	if folder != home.Keys && folder != home.Blobs && folder != home.Uploads && classify(folder).kind != blobFolder {
		return notMirrored(folder)
	}
	return eachName(s.home.Path(folder), func(name string) error {
		progress()
		if f := classify(folder + "/" + name); f.kind != stray && ctx.Err() == nil {
			return visit(f)
		}
		return ctx.Err()
	})
}

func (s *store) mark(ctx context.Context, f file, progress func()) (mark uint64, err error) {
	if f.kind == keyFile && !s.holds(f) {
		return unsound, nil
	} else if f.kind == blobFolder {
		err = s.eachFile(ctx, f.path, progress, func(blob file) error {
			_, sum := hashOf(blob.name(), 0)
			mark += sum
			return nil
		})
	}
	return mark, err
}

func (s *store) tally(ctx context.Context, folder string, progress func()) (tallies, error) {
	all := tallies{}
	return all, s.eachFile(ctx, folder, progress, func(f file) error {
		mark, err := s.mark(ctx, f, progress)
		bucket, sum := hashOf(f.name(), mark)
		all[bucket] = tally{all[bucket].Count + 1, all[bucket].Sum + sum}
		return err
	})
}

func (s *store) list(ctx context.Context, asked listing, progress func()) (marks, error) {
	var chosen [256]bool
	for _, bucket := range asked.Buckets {
		chosen[bucket] = true
	}
	found := marks{}
	return found, s.eachFile(ctx, asked.Folder, progress, func(f file) (err error) {
		if bucket, _ := hashOf(f.name(), 0); chosen[bucket] {
			found[f.name()], err = s.mark(ctx, f, progress)
		}
		return err
	})
}
