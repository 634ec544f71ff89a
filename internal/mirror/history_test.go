package mirror_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
)

var seeds = flag.Int("seeds", 6, "how many random histories to run")

// history is what callers have been told, which must stay true.
type history struct {
	*fleet
	random  *rand.Rand
	sealed  []item
	uploads map[string][]byte
	singles map[string]string
	digests map[string]string // the first of each owner, while its key lasts
	gone    []string
}

func TestNothingIsLostOrComesBackInRandomHistories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			h := &history{
				fleet: newFleet(t, 3+seed%2*2), random: rand.New(rand.NewPCG(uint64(seed), 0)),
				uploads: map[string][]byte{}, singles: map[string]string{}, digests: map[string]string{},
			}
			h.elect()
			steps := []func(){h.sealSome, h.sealSome, h.sealSecret, h.digest, h.store, h.load, h.eraseKey, h.deleteUpload, h.flap, h.flap, h.flap, h.elect, h.readSome}
			for range 80 {
				steps[h.random.IntN(len(steps))]()
			}
			h.finish()
		})
	}
}

func (h *history) owner() string { return fmt.Sprint("owner", h.random.IntN(4)) }

func (h *history) hasMajority() bool { return len(h.links) >= int(h.needed.Load()) }

// succeeded holds a call to failing only without a majority.
func (h *history) succeeded(err error) bool {
	h.t.Helper()
	if err != nil && !h.hasMajority() {
		want.Code(h.t, err, protocol.CodeUnavailable)
		return false
	}
	want.NoError(h.t, err)
	return true
}

func (h *history) onMajority(paths ...string) {
	h.t.Helper()
	for _, path := range paths {
		if holders := h.holders(path); len(holders) <= int(h.needed.Load()) {
			h.t.Fatalf("%s is only on %q", path, holders)
		}
	}
}

func (h *history) elect() {
	order := h.random.Perm(len(h.homes))
	h.lead(order[0], order[1:1+h.needed.Load()]...)
}

func (h *history) flap() {
	if server := h.random.IntN(len(h.homes)); h.links[server] != nil {
		h.cut(server)
	} else if server != h.leader {
		h.link(server)
	}
}

func (h *history) sealSome() {
	if sealed, err := h.trySeal(h.owner()); h.succeeded(err) {
		h.onMajority(sealed.keyPath(), sealed.blobPath())
		h.sealed = append(h.sealed, sealed)
	}
}

func (h *history) sealSecret() {
	if sealed, err := h.vault.SealSecret(h.owner(), "value"); h.succeeded(err) {
		secret := item{sealed, append([]byte("value"), make([]byte, sealed.Size-len("value"))...)}
		h.onMajority(secret.keyPath(), secret.blobPath())
		h.sealed = append(h.sealed, secret)
	}
}

func (h *history) digest() {
	owner := h.owner()
	digests, err := h.vault.Digests(owner, vault.Commands, []byte("request"))
	if !h.succeeded(err) {
		return
	} else if h.digests[owner] == "" {
		h.digests[owner] = digests[0]
	}
	want.Equal(h.t, slices.Contains(digests, h.digests[owner]), true)
}

func (h *history) store() {
	id, archive := fmt.Sprint(h.random.Uint64()), random(h.random.IntN(300<<10))
	if h.succeeded(h.upload(id, archive)) {
		h.onMajority(mirror.UploadPath(id))
		h.uploads[mirror.UploadPath(id)] = archive
	}
}

func (h *history) load() {
	part := []string{home.AuthorityKey, home.AuditKey, home.AdminToken}[h.random.IntN(3)]
	content, err := h.single(part)
	if !h.succeeded(err) {
		return
	} else if h.singles[part] == "" {
		h.singles[part] = content
	}
	want.Equal(h.t, content, h.singles[part])
}

func (h *history) goneFromAttached(paths ...string) {
	h.t.Helper()
	for _, path := range paths {
		for _, holder := range h.holders(path) {
			if server := int(holder - '0'); server == h.leader || h.links[server] != nil {
				h.t.Fatalf("server %d still has %s", server, path)
			}
		}
	}
	h.gone = append(h.gone, paths...)
}

func (h *history) eraseKey() {
	if len(h.sealed) == 0 {
		return
	}
	erased := h.sealed[h.random.IntN(len(h.sealed))]
	h.erase(erased.Key)
	h.sealed = slices.DeleteFunc(h.sealed, func(i item) bool { return i.Key == erased.Key })
	maps.DeleteFunc(h.digests, func(_, digest string) bool { return strings.HasPrefix(digest, erased.Key) })
	h.goneFromAttached(erased.keyPath(), "blobs/"+erased.Key)
	_, err := h.vault.Unseal(erased.Sealed)
	want.Code(h.t, err, protocol.CodeContentErased)
}

func (h *history) deleteUpload() {
	if len(h.uploads) == 0 {
		return
	}
	path := slices.Sorted(maps.Keys(h.uploads))[h.random.IntN(len(h.uploads))]
	delete(h.uploads, path)
	h.givenUp.Store(path, true)
	want.NoError(h.t, h.Erase(path))
	h.goneFromAttached(path, path+".sum")
}

func (h *history) readSome() {
	for _, sealed := range h.sealed {
		if content, err := h.vault.Unseal(sealed.Sealed); h.succeeded(err) {
			want.Equal(h.t, bytes.Equal(content, sealed.content), true)
		}
	}
	for path, archive := range h.uploads {
		if h.succeeded(h.Fetch(path)) {
			want.Equal(h.t, bytes.Equal(h.read(h.leader, path), archive), true)
		}
	}
	for _, path := range h.gone {
		if strings.Contains(h.holders(path), fmt.Sprint(h.leader)) {
			h.t.Fatalf("the leader has %s again", path)
		}
	}
}

func (h *history) finish() {
	for server := range h.homes {
		if server != h.leader && h.links[server] == nil {
			h.link(server)
		}
	}
	h.level()
	h.readSome()
	h.depose()
	for _, path := range h.gone {
		want.Equal(h.t, path+" on "+h.holders(path), path+" on ")
	}
	for server := range h.homes {
		want.Equal(h.t, slices.Sorted(maps.Keys(h.files(server))), slices.Sorted(maps.Keys(h.files(h.leader))))
		for part, content := range h.singles {
			want.Equal(h.t, string(h.read(server, part)), content)
		}
	}
}
