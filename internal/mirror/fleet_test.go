package mirror_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/goleak"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fleet is servers with real folders, of which one leads with a real vault. Only the ledger's word is the test's.
type fleet struct {
	t        *testing.T
	homes    []home.Dir
	needed   atomic.Int32
	patience time.Duration
	givenUp  sync.Map

	leader int
	*mirror.Leader
	vault *vault.Vault
	links map[int]*wire
}

// wire is a link to a follower, whose end of it can be stopped.
type wire struct {
	net.Conn
	stopped  sync.RWMutex
	received atomic.Int64
	// cutAfter is how many bytes the follower gets before the link is cut, unless it is 0.
	cutAfter atomic.Int64
	// stopAt is how many it gets before it takes no more, unless that is 0.
	stopAt atomic.Int64
	closed chan struct{}
	link   *nodelink.Link
	close  func()
}

func (w *wire) Read(into []byte) (int, error) {
	n, err := w.Conn.Read(into)
	w.stopped.RLock()
	defer w.stopped.RUnlock()
	if limit := w.cutAfter.Load(); w.received.Add(int64(n)) > limit && limit > 0 {
		return 0, errors.Join(net.ErrClosed, w.Close())
	}
	if limit := w.stopAt.Load(); w.received.Load() > limit && limit > 0 {
		<-w.closed
	}
	return n, err
}

func (w *wire) stop(t *testing.T) (resume func()) {
	w.stopped.Lock()
	resume = sync.OnceFunc(w.stopped.Unlock)
	t.Cleanup(resume)
	return resume
}

func newFleet(t *testing.T, servers int) *fleet {
	t.Parallel()
	f := &fleet{t: t, links: map[int]*wire{}}
	f.needed.Store(int32((servers - 1) / 2))
	for range servers {
		f.homes = append(f.homes, home.Dir(t.TempDir()))
	}
	t.Cleanup(f.depose)
	return f
}

func (f *fleet) depose() {
	want.NoError(f.t, f.Close())
	for server := range f.links {
		f.cut(server)
	}
}

// lead begins a term with those followers.
func (f *fleet) lead(leader int, followers ...int) {
	f.t.Helper()
	f.depose()
	f.leader = leader
	f.Leader = mirror.Lead(mirror.Hurried(mirror.LeadConfig{
		Home:   f.homes[leader],
		Quorum: func() (int, int) { return int(f.needed.Load()), len(f.homes) - 1 },
		GivenUp: func(_ context.Context, path string) (bool, error) {
			_, gone := f.givenUp.Load(path)
			return gone, nil
		},
	}, 50*time.Millisecond, f.patience))
	var err error
	f.vault, err = vault.Open(f.path(leader, home.Keys), f.path(leader, home.Blobs), func() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) })
	want.NoError(f.t, err)
	f.vault.UseMirror(f.Leader)
	for _, server := range followers {
		f.link(server)
	}
	want.NoError(f.t, f.Recover(f.t.Context()))
}

func (f *fleet) link(server int) {
	routes := nodelink.Routes{}
	mirror.Follow(mirror.Config{Home: f.homes[server]}, routes)
	f.linkTo(server, routes)
}

func (f *fleet) linkTo(server int, routes nodelink.Routes) {
	near, far := net.Pipe()
	w := &wire{Conn: far, closed: make(chan struct{}), link: nodelink.New(near, false)}
	var serving sync.WaitGroup
	serving.Go(func() { nodelink.New(w, true).Serve(context.Background(), routes) })
	detach := f.Attach(fmt.Sprint(server), w.link)
	w.close = func() {
		close(w.closed)
		_ = w.link.Close()
		detach()
		serving.Wait()
	}
	f.links[server] = w
}

func (f *fleet) cut(server int) {
	f.links[server].close()
	delete(f.links, server)
}

func (f *fleet) level() {
	f.t.Helper()
	want.NoError(f.t, f.Level(f.t.Context()))
}

func (f *fleet) path(server int, part string) string { return f.homes[server].Path(part) }

func (f *fleet) read(server int, part string) []byte {
	content, _ := os.ReadFile(f.path(server, part))
	return content
}

func (f *fleet) write(server int, part string, content []byte) {
	want.NoError(f.t, os.MkdirAll(filepath.Dir(f.path(server, part)), 0o700))
	want.NoError(f.t, os.WriteFile(f.path(server, part), content, 0o600))
}

func (f *fleet) flip(server int, part string) {
	content := f.read(server, part)
	content[len(content)/4] ^= 1
	f.write(server, part, content)
}

// holders returns the servers that have a file or a folder, as digits.
func (f *fleet) holders(part string) (servers string) {
	for server := range f.homes {
		if _, err := os.Stat(f.path(server, part)); err == nil {
			servers += fmt.Sprint(server)
		}
	}
	return servers
}

// files returns all that is in a server's mirrored folders.
func (f *fleet) files(server int) map[string]string {
	found := map[string]string{}
	_ = fs.WalkDir(os.DirFS(string(f.homes[server])), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path, "/") {
			found[path] = string(f.read(server, path))
		}
		return nil
	})
	return found
}

func random(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return content
}

type item struct {
	events.Sealed
	content []byte
}

func (i item) keyPath() string  { return mirror.KeyPath(i.Key) }
func (i item) blobPath() string { return mirror.BlobPath(i.Key, i.Blob) }

func (f *fleet) trySeal(owner string) (i item, err error) {
	i.content = random(vault.InlineLimit + 1)
	i.Sealed, err = f.vault.Seal(owner, vault.Commands, i.content)
	return i, err
}

func (f *fleet) seal(owner string) item {
	f.t.Helper()
	i, err := f.trySeal(owner)
	want.NoError(f.t, err)
	return i
}

func (f *fleet) opens(i item) {
	f.t.Helper()
	content, err := f.vault.Unseal(i.Sealed)
	want.NoError(f.t, err)
	want.Equal(f.t, bytes.Equal(content, i.content), true)
}

func (f *fleet) erase(key string) {
	f.t.Helper()
	f.givenUp.Store(mirror.KeyPath(key), true)
	want.NoError(f.t, f.vault.Destroy([]string{key}))
}

func (f *fleet) upload(id string, content []byte) error {
	path := mirror.UploadPath(id)
	f.write(f.leader, path+".part", content)
	want.NoError(f.t, os.Rename(f.path(f.leader, path+".part"), f.path(f.leader, path)))
	return f.Share(path)
}

// single loads a single file as its users do.
func (f *fleet) single(part string) (content string, err error) {
	err = f.Settle(part, func() error {
		if content = string(f.read(f.leader, part)); content != "" {
			return nil
		}
		content = rand.Text()
		return hostfs.WriteFile(f.path(f.leader, part), []byte(content), 0o600)
	})
	return content, err
}

func (f *fleet) settled(part string) string {
	f.t.Helper()
	content, err := f.single(part)
	want.NoError(f.t, err)
	return content
}

// eventually is for what happens in the background, and tells nobody.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(time.Minute); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// countListed tells how many buckets each listing asks for.
func countListed(routes nodelink.Routes, listed chan<- int) {
	list := routes["mirror.list"]
	routes["mirror.list"] = func(ctx context.Context, request jsontext.Value, stream *nodelink.Stream) {
		var asked struct{ Buckets []byte }
		_ = json.Unmarshal(request, &asked)
		listed <- len(asked.Buckets)
		list(ctx, request, stream)
	}
}
