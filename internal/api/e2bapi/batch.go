package e2bapi

import (
	"bytes"
	"cmp"
	"io"
	"path"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// smallFile is the most that is read ahead of its write.
	smallFile = 64 << 10
	// These bound the small files that are being written beside the reading of a request: for one, and for all.
	maxAhead, maxAheadInAll = 16, 256
)

// batch writes the files of one request. Each waits for two commits and a sync in the box, so small ones are written
// side by side.
type batch struct {
	home  string
	store func(name string, content io.Reader) (absolute string, _ error)
	// ahead has a place for each file that is being written in the background, and aheadInAll is the door's.
	ahead, aheadInAll chan struct{}

	files   []*batchFile
	latest  map[string]*batchFile // by path
	writing sync.WaitGroup
	failed  atomic.Bool
}

type batchFile struct {
	done     chan struct{}
	absolute string
	err      error
}

func newBatch(home string, aheadInAll chan struct{}, store func(string, io.Reader) (string, error)) *batch {
	return &batch{home: home, store: store, ahead: make(chan struct{}, maxAhead), aheadInAll: aheadInAll, latest: map[string]*batchFile{}}
}

// add fails if this file or an earlier one has.
func (b *batch) add(name string, content io.Reader) error {
	file, place := &batchFile{done: make(chan struct{})}, b.placeOf(name)
	if earlier := b.latest[place]; earlier != nil {
		<-earlier.done
	}
	if b.failed.Load() {
		_, err := b.finish()
		return err
	}
	b.files, b.latest[place] = append(b.files, file), file
	end := func(absolute string, err error) {
		if file.absolute, file.err = absolute, err; err != nil {
			b.failed.Store(true)
		}
		close(file.done)
	}
	// The first is not read ahead, so that a sandbox which takes no files says so at once.
	if len(b.files) == 1 || !b.takePlace() {
		end(b.store(name, content))
		return file.err
	}
	head, err := io.ReadAll(io.LimitReader(content, smallFile+1))
	if err == nil && len(head) <= smallFile {
		b.writing.Go(func() {
			defer b.leavePlace()
			end(b.store(name, bytes.NewReader(head)))
		})
		return nil
	}
	if b.leavePlace(); err != nil {
		end("", err)
	} else {
		end(b.store(name, io.MultiReader(bytes.NewReader(head), content)))
	}
	return file.err
}

func (b *batch) placeOf(name string) string {
	if rest, atHome := strings.CutPrefix(fromHome(name), "~"); atHome {
		return path.Join(b.home, rest)
	}
	return path.Clean(name)
}

// takePlace waits only for the batch's own files, so that no other request can hold it up.
func (b *batch) takePlace() bool {
	b.ahead <- struct{}{}
	select {
	case b.aheadInAll <- struct{}{}:
		return true
	default:
		<-b.ahead
		return false
	}
}

func (b *batch) leavePlace() {
	<-b.aheadInAll
	<-b.ahead
}

// finish returns where the files are, or the error of the first that has one.
func (b *batch) finish() (paths []string, err error) {
	b.writing.Wait()
	for _, file := range b.files {
		paths, err = append(paths, file.absolute), cmp.Or(err, file.err)
	}
	return paths, err
}
