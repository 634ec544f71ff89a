package mirror_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/keyfile"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
)

func TestAServerAloneWritesNothingMore(t *testing.T) {
	f := newFleet(t, 1)
	f.lead(0)
	sealed := f.seal("ana")
	f.settled(home.AdminToken)
	want.NoError(t, f.upload("u", random(10)))
	f.level()
	want.Equal(t, len(f.files(0)), 3)
	want.Equal(t, f.holders(home.Mirror), "")
	want.NoError(t, os.Remove(f.path(0, sealed.blobPath())))
	_, err := f.vault.Unseal(sealed.Sealed)
	want.Code(t, err, protocol.CodeContentErased)
}

func TestAStandByIsNotWaitedForAndGetsEverything(t *testing.T) {
	f := newFleet(t, 2)
	f.write(1, home.AdminToken, []byte("its own"))
	f.lead(0)
	token := f.settled(home.AdminToken)
	f.seal("ana")
	want.NoError(t, f.upload("u", random(100)))
	f.link(1)
	f.seal("bo")
	f.level()
	want.Equal(t, f.files(1), f.files(0))
	want.Equal(t, string(f.read(1, home.AdminToken)), token)

	f.cut(1)
	f.needed.Store(1)
	_, err := f.vault.Seal("ana", vault.Commands, nil)
	want.Code(t, err, protocol.CodeUnavailable)
}

func TestAKeyIsNotUsedUntilAMajorityHasIt(t *testing.T) {
	f := newFleet(t, 3)
	for range 2 {
		f.lead(0, 1)
		f.cut(1)
		for range 2 {
			_, err := f.vault.Seal("ana", vault.Commands, nil)
			want.Code(t, err, protocol.CodeUnavailable)
			_, err = f.vault.Digests("ana", vault.Commands, nil)
			want.Code(t, err, protocol.CodeUnavailable)
		}
	}
	_, err := f.vault.SealSecret("ana", "value")
	want.Code(t, err, protocol.CodeUnavailable)
	f.link(2)
	sealed := f.seal("ana")
	want.Contains(t, f.holders(sealed.keyPath()), "2")
	f.lead(1, 2)
	want.Equal(t, f.holders(sealed.keyPath()), "012")
	f.opens(sealed)
}

func TestRecoverWaitsForAMajority(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1)
	f.cut(1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	want.Equal(t, errors.Is(f.Recover(ctx), context.Canceled), true)
	want.Code(t, f.Level(t.Context()), protocol.CodeUnavailable)
	want.Code(t, f.Gather(t.Context()), protocol.CodeUnavailable)
	recovered := make(chan error)
	go func() { recovered <- f.Recover(t.Context()) }()
	f.link(2)
	want.NoError(t, <-recovered)
}

func TestAStoppedServerDelaysNothingAndCatchesUp(t *testing.T) {
	f := newFleet(t, 3)
	f.patience = time.Hour
	f.lead(0, 1, 2)
	f.level()
	resume := f.links[2].stop(t)
	var last item
	for range mirror.MaxBacklog + 10 {
		last = f.seal("ana")
	}
	want.NoError(t, f.upload("u", random(3<<20)))
	want.Equal(t, f.Backlog("2"), mirror.MaxBacklog)
	want.NoError(t, os.Remove(f.path(0, last.blobPath())))
	f.opens(last)
	want.NoError(t, f.Gather(t.Context()))
	resume()
	eventually(t, "it has caught up", func() bool { return f.holders(last.blobPath()) == "012" && f.holders(mirror.UploadPath("u")) == "012" })
}

func TestAWriteThatWaitsHoldsUpNoOtherKey(t *testing.T) {
	f := newFleet(t, 3)
	f.patience = time.Hour
	f.lead(0, 1)
	earlier := f.seal("ana")
	resume := f.links[1].stop(t)
	sealed := make(chan error)
	go func() {
		_, err := f.trySeal("bo")
		sealed <- err
	}()
	eventually(t, "the key is made", func() bool {
		keys, _ := f.vault.Keys(vault.Commands, "bo", time.Time{})
		return len(keys) == 1
	})
	f.opens(earlier)
	_, err := f.vault.Seal("ana", vault.Commands, []byte("short"))
	want.NoError(t, err)
	resume()
	want.NoError(t, <-sealed)
}

func TestASilentServerCountsAsAway(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1)
	sealed := f.seal("ana")
	f.patience = 500 * time.Millisecond
	f.lead(0, 1)
	resume := f.links[1].stop(t)
	_, err := f.trySeal("bo")
	want.Code(t, err, protocol.CodeUnavailable)
	f.erase(sealed.Key)
	want.Equal(t, f.holders(sealed.keyPath()), "1")
	resume()
	eventually(t, "it has erased", func() bool { return f.holders(sealed.keyPath())+f.holders(sealed.blobPath()) == "" })
}

func TestATermEndsWhileAConnectionTakesNoBytes(t *testing.T) {
	f := newFleet(t, 3)
	f.patience = time.Hour
	f.lead(0, 1)
	f.level()
	w := f.links[1]
	w.stopAt.Store(w.received.Load() + 100<<10)
	f.write(0, mirror.UploadPath("u"), random(1<<20))
	shared := make(chan error)
	go func() { shared <- f.Share(mirror.UploadPath("u")) }()
	eventually(t, "the connection is full", func() bool { return w.received.Load() > w.stopAt.Load() })
	want.NoError(t, f.Close())
	want.Code(t, <-shared, protocol.CodeUnavailable)
	select {
	case <-w.link.Done():
		t.Error("the term has ended only with the link")
	default:
	}
}

func TestWhatAServerThatIsAwayMayHaveIsNotCalledErased(t *testing.T) {
	for name, part := range map[string]func(item) string{"key": item.keyPath, "blob": item.blobPath} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 3)
			f.lead(0, 1)
			sealed, lost := f.seal("ana"), f.seal("bo")
			f.depose()
			want.NoError(t, errors.Join(os.Remove(f.path(0, part(sealed))), os.Remove(f.path(0, part(lost))), os.Remove(f.path(1, part(lost)))))
			f.lead(0, 2)
			_, err := f.vault.Unseal(sealed.Sealed)
			want.Code(t, err, protocol.CodeUnavailable)
			f.link(1)
			f.opens(sealed)
			_, err = f.vault.Unseal(lost.Sealed)
			want.Code(t, err, protocol.CodeContentErased)

			f.cut(1)
			f.erase(sealed.Key)
			f.lead(0, 2)
			_, err = f.vault.Unseal(sealed.Sealed)
			want.Code(t, err, protocol.CodeContentErased)
		})
	}
}

func TestDamageIsMendedAndNotSpread(t *testing.T) {
	upload := func(item) string { return mirror.UploadPath("u") }
	for name, part := range map[string]func(item) string{"key": item.keyPath, "blob": item.blobPath, "upload": upload} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 3)
			f.lead(0, 1)
			sealed := f.seal("ana")
			want.NoError(t, f.upload("u", random(100)))
			f.depose()
			sound := f.read(0, part(sealed))
			f.flip(0, part(sealed))
			for _, leader := range []int{0, 2} {
				f.lead(leader, 2-leader)
				f.level()
				want.Equal(t, f.holders(part(sealed)), "01")
			}
			f.lead(0, 1, 2)
			f.opens(sealed)
			f.level()
			for server := range 3 {
				want.Equal(t, f.read(server, part(sealed)), sound)
			}
		})
	}
}

func TestADamagedBlobIsMendedBeforeItIsStreamed(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1)
	content := random(100 << 10)
	sealed, err := f.vault.SealOutput("ana", bytes.NewReader(content))
	want.NoError(t, err)
	f.flip(0, item{Sealed: sealed}.blobPath())
	stream, err := f.vault.UnsealStream(sealed)
	want.NoError(t, err)
	defer stream.Close()
	want.NoError(t, iotest.TestReader(stream, content))
}

func TestAnErasureOverwritesEveryCopy(t *testing.T) {
	f := newFleet(t, 5)
	f.lead(0, 1, 2, 3, 4)
	sealed, kept := f.seal("ana"), f.seal("bo")
	upload := mirror.UploadPath("u")
	want.NoError(t, f.upload("u", random(100)))
	f.level()
	for server := range 5 {
		want.NoError(t, os.Link(f.path(server, sealed.keyPath()), f.path(server, "blocks")))
	}
	f.cut(3)
	f.cut(4)
	f.erase(sealed.Key)
	f.givenUp.Store(upload, true)
	want.NoError(t, f.Erase(upload))
	copies := func() string {
		return f.holders(sealed.keyPath()) + f.holders("blobs/"+sealed.Key) + f.holders(upload) + f.holders(upload+".sum")
	}
	want.Equal(t, copies(), "34343434")

	f.lead(3, 4, 0) // two that were away, and so do not differ
	eventually(t, "they have erased", func() bool { return copies() == "" })
	for server := range 5 {
		want.Equal(t, f.read(server, "blocks"), make([]byte, keyfile.Size+1))
	}
	want.Equal(t, f.holders(kept.blobPath()), "01234")
}

func TestAnErasureSaysSoWhenAServerCannotDelete(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1)
	sealed := f.seal("ana")
	f.cut(1)
	routes := nodelink.Routes{}
	mirror.Follow(mirror.Config{Home: f.homes[1]}, routes)
	nodelink.Method[any, any]{Name: "mirror.drop"}.Handle(routes, func(context.Context, any) (any, error) { return nil, fs.ErrPermission })
	f.linkTo(1, routes)
	f.givenUp.Store(sealed.keyPath(), true)
	want.Code(t, f.vault.Destroy([]string{sealed.Key}), protocol.CodeUnavailable)
	want.Equal(t, f.holders(sealed.keyPath()), "1")
	f.cut(1)
	f.link(1)
	eventually(t, "it has erased", func() bool { return f.holders(sealed.keyPath()) == "" })
}

func TestATransferThatAnErasureOvertakesStoresNothing(t *testing.T) {
	f := newFleet(t, 2)
	f.lead(0, 1)
	path, content := mirror.UploadPath("u"), []byte("archive")
	stream, err := nodelink.Method[string, nodelink.None]{Name: "mirror.put"}.Open(t.Context(), f.links[1].link, path)
	want.NoError(t, err)
	defer stream.Close()
	want.NoError(t, stream.SendContent(bytes.NewReader(content)))
	want.NoError(t, f.Erase(path))
	want.NoError(t, stream.Reply(fmt.Sprintf("%x", sha256.Sum256(content)), nil))
	want.Contains(t, stream.Await(nil).Error(), "has been deleted")
	want.Equal(t, f.files(1), map[string]string{})
}

func TestAnUploadIsWholeOrAbsent(t *testing.T) {
	f := newFleet(t, 3)
	f.write(1, "uploads/.mirror-123", []byte("left by a crash"))
	f.lead(0, 1)
	archive := random(9 << 20)
	f.links[1].cutAfter.Store(2 << 20)
	want.Code(t, f.upload("u", archive), protocol.CodeUnavailable)
	f.cut(1)
	want.Equal(t, f.files(1), map[string]string{})
	f.link(1)
	want.NoError(t, f.Share(mirror.UploadPath("u")))
	f.lead(2, 1)
	want.NoError(t, f.Fetch(mirror.UploadPath("u")))
	want.Equal(t, bytes.Equal(f.read(2, mirror.UploadPath("u")), archive), true)
}

func TestADiscardedBlobGoesEverywhere(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1, 2)
	sealed := f.seal("ana")
	f.level()
	f.cut(2)
	f.vault.Discard(&sealed.Sealed)
	f.link(2)
	f.level()
	want.Equal(t, f.holders(sealed.blobPath()), "")
}

func TestADigestIsKnownAfterTwoLeadersMadeKeysForOneSlot(t *testing.T) {
	f := newFleet(t, 3)
	digests := func() []string {
		all, err := f.vault.Digests("ana", vault.Commands, []byte("request"))
		want.NoError(t, err)
		return all
	}
	f.lead(0, 1)
	f.cut(1)
	_, err := f.trySeal("ana")
	want.Code(t, err, protocol.CodeUnavailable)
	f.lead(1, 2)
	stored := []string{digests()[0]}
	f.link(0)
	f.level()
	stored = append(stored, digests()[0])
	both := digests()
	want.Equal(t, len(both), 2)
	for leader := range 3 {
		f.lead(leader, (leader+1)%3)
		want.Equal(t, digests(), both)
		want.Equal(t, slices.Contains(both, stored[0]) && slices.Contains(both, stored[1]), true)
	}
}

func TestTheSingleFileThatWasUsedWins(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1)
	f.cut(1)
	unused, err := f.single(home.AuthorityKey)
	want.Code(t, err, protocol.CodeUnavailable)
	want.Equal(t, string(f.read(0, home.AuthorityKey)), unused)
	f.lead(1, 2)
	used := f.settled(home.AuthorityKey)
	f.lead(0, 2)
	want.Equal(t, string(f.read(0, home.AuthorityKey)), used)
	want.Equal(t, f.settled(home.AuthorityKey), used)
}

func TestADamagedSingleFileWaitsForASoundCopy(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1)
	used := f.settled(home.AuditKey)
	f.flip(0, home.AuditKey)
	f.lead(0, 2)
	f.level()
	_, err := f.single(home.AuditKey)
	want.Code(t, err, protocol.CodeUnavailable)
	want.Equal(t, f.holders(home.AuditKey), "01")
	f.link(1)
	want.Equal(t, f.settled(home.AuditKey), used)
}

func TestATokenIsReplacedByDeletingItOnEveryServerThatIsUp(t *testing.T) {
	f := newFleet(t, 3)
	f.lead(0, 1, 2)
	old := f.settled(home.AdminToken)
	f.level()
	f.depose()
	want.NoError(t, os.Remove(f.path(0, home.AdminToken)))
	f.lead(0, 1)
	want.Equal(t, f.settled(home.AdminToken), old)

	f.depose()
	want.NoError(t, errors.Join(os.Remove(f.path(0, home.AdminToken)), os.Remove(f.path(1, home.AdminToken))))
	f.lead(0, 1)
	fresh := f.settled(home.AdminToken)
	want.Equal(t, fresh == old, false)
	f.lead(2, 1)
	want.Equal(t, f.settled(home.AdminToken), fresh)
}

func TestAServerThatPromisedALaterTurnIsLevelledToo(t *testing.T) {
	f := newFleet(t, 3)
	f.write(2, home.Mirror, []byte(`{"promised":40}`))
	f.lead(0, 1)
	token := f.settled(home.AdminToken)
	f.link(2)
	f.level()
	want.Equal(t, string(f.read(2, home.AdminToken)), token)
}

func TestOnlyTheFixedSetOfPathsIsServed(t *testing.T) {
	f := newFleet(t, 2)
	f.write(1, home.Node, []byte("{}"))
	f.lead(0, 1)
	call := func(method string, request any) error {
		_, err := nodelink.Method[any, any]{Name: "mirror." + method}.Call(t.Context(), f.links[1].link, request)
		return err
	}
	for _, path := range []string{"", home.Node, home.Log, "keys/../node.json", "keys/a/b", "keys/A", `keys/..\a`, "blobs/a/b", "blobs/..", "uploads/u", "/keys/a", "keys/" + strings.Repeat("a", 200)} {
		for method, request := range map[string]any{
			"put": path, "holds": path, "tally": path, "drop": []string{path}, "list": map[string]string{"folder": path},
			"accept": map[string]any{"turn": 99, "files": map[string][]byte{path: {1}}},
		} {
			want.Code(t, call(method, request), protocol.CodeInvalidRequest)
		}
		stream, err := nodelink.Method[string, nodelink.None]{Name: "mirror.get"}.Open(t.Context(), f.links[1].link, path)
		want.NoError(t, err)
		_, err = stream.Content().Read(make([]byte, 1))
		want.Code(t, errors.Join(err, stream.Close()), protocol.CodeInvalidRequest)
		want.Equal(t, errors.Is(f.Fetch(path), fs.ErrNotExist), true)
	}
	want.Equal(t, string(f.read(1, home.Node)), "{}")

	f.cut(1)
	routes := nodelink.Routes{}
	mirror.Follow(mirror.Config{Home: f.homes[1]}, routes)
	nodelink.Method[any, any]{Name: "mirror.list"}.Handle(routes, func(context.Context, any) (any, error) {
		return map[string]any{"done": true, "answer": map[string]int{"../node.json": 0}}, nil
	})
	f.write(1, "keys/a", random(keyfile.Size))
	f.linkTo(1, routes)
	want.Contains(t, f.Level(t.Context()).Error(), "is not among the files")
	want.Equal(t, f.holders(home.Node), "1")
}

func TestLevellingListsOnlyWhatDiffers(t *testing.T) {
	const blobs = 5000
	f := newFleet(t, 2)
	f.lead(0)
	sealed := f.seal("ana")
	for server := range 2 {
		f.write(server, sealed.blobPath(), f.read(0, sealed.blobPath()))
		for i := range blobs {
			want.NoError(t, os.Link(f.path(server, sealed.blobPath()), f.path(server, mirror.BlobPath(sealed.Key, fmt.Sprintf("%064x", i)))))
		}
	}
	one := f.seal("ana")
	routes, listed := nodelink.Routes{}, make(chan int, 100)
	mirror.Follow(mirror.Config{Home: f.homes[1]}, routes)
	countListed(routes, listed)
	f.linkTo(1, routes)
	f.level()
	want.Equal(t, f.holders(one.blobPath()), "01")
	want.Equal(t, len(listed) > 0, true)
	for len(listed) > 0 {
		want.Equal(t, <-listed, 1)
	}
	f.level()
	want.Equal(t, len(listed), 0)
}

func TestAListingEndsWithTheBucketThatBringsItTo8192Names(t *testing.T) {
	f := newFleet(t, 2)
	f.lead(0)
	for inFirst, buckets := range map[int]int{8191: 2, 8192: 1} {
		routes, listed := nodelink.Routes{}, make(chan int, 100)
		mirror.Follow(mirror.Config{Home: f.homes[1]}, routes)
		nodelink.Method[any, any]{Name: "mirror.tally"}.Handle(routes, func(context.Context, any) (any, error) {
			return map[string]any{"done": true, "answer": map[string]map[string]int{"7": {"count": inFirst}, "9": {"count": 1}}}, nil
		})
		countListed(routes, listed)
		f.linkTo(1, routes)
		f.level()
		f.cut(1)
		want.Equal(t, len(listed) > 0, true)
		for len(listed) > 0 {
			want.Equal(t, <-listed, buckets)
		}
	}
}
