//go:build amd64 || arm64

package local

import (
	"archive/tar"
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	img "github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// openForImages also deletes them, which the test's own user may have no power to.
func openForImages(t *testing.T) *local {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	p := open(t)
	t.Cleanup(func() { must(t, p.DeleteAllSaved(patient(t))) })
	return p
}

func pullArchive(t *testing.T, p *local, archive []byte) (string, error) {
	return p.Pull(patient(t), provider.ImageSource{Archive: img.Write(t, archive)}, nil)
}

func wantNoImages(t *testing.T, p *local) {
	t.Helper()
	left, err := os.ReadDir(filepath.Join(p.dir, savedFolder))
	if must(t, err); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestLayersAreAppliedInOrderAndWithinTheImage(t *testing.T) {
	p, outside := openForImages(t), publicFolder(t)
	setID, owned, stranger := img.File("set-id", ""), img.File("owned", ""), img.File("stranger", "")
	setID.Mode, owned.Uid, owned.Gid, stranger.Uid = 0o6755, 33, 34, 1<<20
	setID.PAXRecords = map[string]string{"SCHILY.xattr.user.overlay.opaque": "y"}
	layered := img.Busybox(t).With(
		img.File("gone/file", ""), img.File("emptied/old", ""), img.File("emptied/sub/old", ""), img.File("was-file", ""), img.File("was-folder/file", ""), img.File("first", "old"),
		img.HardLink("second", "first"), img.Folder(outside, 0o755), img.Symlink("absolute", outside), img.Symlink("upward", "../../../../.."), img.Symlink("over", outside+"/victim"),
		img.Folder("locked", 0), img.File("locked/file", "in"), img.File("root/.profile", "image's"), img.Symlink("etc/resolv.conf", outside+"/resolv"),
		img.Entry{Header: tar.Header{Typeflag: tar.TypeBlock, Name: "disk", Devmajor: 8, Mode: 0o666}}, setID, owned, stranger,
	).With(
		img.File(".wh.gone", ""), img.File("emptied/sub/new", ""), img.File("emptied/.wh..wh..opq", ""), img.Folder("was-file", 0o755), img.File("was-folder", "file"),
		img.File("first", "new"), img.File("absolute/a", "a"), img.File("upward/b", "b"), img.File("over", "c"), img.File("/rooted", "d"),
	)
	layered.Zstd, layered.Env = true, []string{"PATH=/opt/bin:/bin", "HOME=/elsewhere"}
	pinned, err := pullArchive(t, p, layered.Layout())
	must(t, err)
	same, err := pullArchive(t, p, layered.Saved())
	must(t, err)
	want.Equal(t, same, pinned)
	escaped, _ := os.ReadDir(outside)
	want.Equal(t, len(escaped), 0)

	spec := provider.Spec{Ref: newRef(), Image: pinned}
	b := boot(t, p, spec)
	b.wantOutput("cd /; echo $(find gone emptied disk usr 2>/dev/null; stat -c %F was-file was-folder)", "emptied emptied/sub emptied/sub/new directory regular file\n")
	b.wantOutput(`cd /; cat first second "$1/a" b over rooted locked/file ~/.profile`, "newoldabcdinimage's", outside)
	b.wantOutput("echo $PATH $HOME $(stat -c %a /set-id /tmp) $(cut -c-10 /etc/resolv.conf)", "/opt/bin:/bin /root 755 1777 nameserver\n")
	if ids, _ := p.ids(); ids.hasRange() {
		b.wantOutput("stat -c %u:%g /owned /stranger /first", "33:34\n65534:0\n0:0\n")
		user := boot(t, p, provider.Spec{Ref: newRef(), Image: pinned, User: protocol.OrdinaryUser})
		cmd := script("touch made ~/made && id -u")
		cmd.User = protocol.OrdinaryUser
		want.Equal(t, user.output(cmd), "1000\n")
	}

	// A commit has the box's changes, and neither they nor it reach the image.
	b.sh("cd /; rm -r emptied; mkdir emptied; touch emptied/fresh; rm b; echo -n er >> first; mkdir -p run/berth; touch run/berth/ca.pem")
	must(t, p.Snapshot(patient(t), b.ref, "taken"))
	_, err = p.Commit(patient(t), b.ref, "built")
	wantRefusal(t, err, protocol.CodeCannotEnforce, "sleep")
	must(t, p.Sleep(patient(t), b.ref))
	committed, err := p.Commit(patient(t), b.ref, "built")
	must(t, err)
	const look = "cd /; echo $(find emptied b run/berth -type f 2>/dev/null; cat first locked/file)"
	boot(t, p, provider.Spec{Ref: newRef(), Image: committed}).wantOutput(look, "emptied/fresh newerin\n")
	boot(t, p, provider.Spec{Ref: newRef(), Image: pinned}).wantOutput(look, "emptied/sub/new b newin\n")
	boot(t, p, provider.Spec{Ref: newRef(), Image: pinned, Seed: provider.Seed{Saved: "taken"}}).wantOutput(look, "emptied/fresh run/berth/ca.pem newerin\n")
}

func TestABadImageIsRefusedAndLeavesNothing(t *testing.T) {
	p, outside := openForImages(t), publicFolder(t)
	must(t, os.WriteFile(filepath.Join(outside, "victim"), nil, 0o666))
	with := func(entries ...img.Entry) []byte {
		return img.Image{}.With(img.File("sound", "content")).With(entries...).Layout()
	}
	sound := img.Image{}.With(img.File("sound", "content"))
	for name, c := range map[string]struct {
		archive []byte
		says    string
	}{
		"a name that climbs":     {with(img.File("a/../../victim", "")), "leads out"},
		"a hard link that does":  {with(img.HardLink("link", "../victim")), "leads out"},
		"a whiteout that does":   {with(img.File(".wh...", "")), "leads out"},
		"a file behind a link":   {with(img.Symlink("out", outside), img.File("out/new", "")), "leads out"},
		"a whiteout behind one":  {with(img.Symlink("out", outside), img.File("out/.wh.victim", "")), "leads out"},
		"a hard link behind one": {with(img.Symlink("out", outside), img.HardLink("link", "out/victim")), "leads out"},
		"too deep":               {with(img.File(strings.Repeat("a/", 256)+"a", "")), "more than 256 folders"},
		"another processor":      {img.Image{Arch: "s390x", Layers: sound.Layers}.Layout(), "linux/s390x"},
		"a changed layer":        {bytes.Replace(sound.Saved(), []byte("content"), []byte("CONTENT"), 1), "corrupt"},
		"a changed config":       {bytes.Replace(sound.Layout(), []byte(`"Env":null`), []byte(`"env":null`), 1), "corrupt"},
		"a variable with no =":   {img.Image{Env: []string{"A"}, Layers: sound.Layers}.Layout(), "NAME=value"},
		"no image":               {img.Pack([]img.Entry{img.File("readme", "")}), "no archive of an image"},
		"cut off":                {sound.Layout()[:2200], "cut off"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := pullArchive(t, p, c.archive)
			want.Contains(t, want.Code(t, err, protocol.CodeImageInvalid).Message, c.says)
			wantNoImages(t, p)
		})
	}
	left, _ := os.ReadDir(outside)
	want.Equal(t, len(left), 1)
}

func TestPullsFromARegistry(t *testing.T) {
	p, registry := openForImages(t), img.StartRegistry(t)
	first := img.Image{}.With(img.File("version", "first"))
	name := registry.Push("team/app:1", first, img.Image{Arch: "s390x", Layers: first.Layers})
	pull := func(from provider.ImageSource) (string, error) { return p.Pull(patient(t), from, nil) }
	trusted := provider.ImageSource{Name: name, Trusted: true}
	var requests atomic.Int64
	var spoil atomic.Bool
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if user, password, _ := r.BasicAuth(); user+password != "opsesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if strings.Contains(r.URL.Path, "/blobs/") {
			if requests.Add(1); spoil.Load() {
				w = spoiling{w}
			}
		}
		next.ServeHTTP(w, r)
	})

	_, err := pull(trusted)
	wantRefusal(t, err, protocol.CodeImageNotFound, "docker login")
	must(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(`{"auths":{"`+registry.Host+`":{"username":"op","password":"sesame"}}}`), 0o600))
	_, err = pull(provider.ImageSource{Name: name + "0", Trusted: true})
	wantRefusal(t, err, protocol.CodeImageNotFound, "tag")
	_, err = pull(provider.ImageSource{Name: registry.Push("other:1", img.Image{Arch: "s390x", Layers: first.Layers}, img.Image{Arch: "riscv64", Layers: first.Layers}), Trusted: true})
	want.Contains(t, want.Code(t, err, protocol.CodeImageInvalid).Message, "linux/s390x, linux/riscv64")
	spoil.Store(true)
	_, err = pull(trusted)
	want.Contains(t, want.Code(t, err, protocol.CodeImageInvalid).Message, "corrupt: layer 1")
	wantNoImages(t, p)
	spoil.Store(false)

	requests.Store(0)
	var pulls sync.WaitGroup
	var pinned [4]string
	var whole atomic.Bool
	for i := range pinned {
		pulls.Go(func() {
			pinned[i], _ = p.Pull(patient(t), trusted, func(done, total int64) { whole.Store(done == total && done > 0) })
		})
	}
	pulls.Wait()
	want.Contains(t, pinned[0], registry.Host+"/team/app@sha256:")
	want.Equal(t, pinned, [4]string{pinned[0], pinned[0], pinned[0], pinned[0]})
	want.Equal(t, requests.Load(), 2) // the config and the layer
	want.Equal(t, whole.Load(), true)

	_, err = pull(provider.ImageSource{Name: name})
	wantRefusal(t, err, protocol.CodeImageForbidden, "--image-registry")

	registry.Push("team/app:1", first.With(img.File("version", "second")))
	refreshed, err := pull(provider.ImageSource{Name: name, Trusted: true, Refresh: true})
	must(t, err)
	want.Equal(t, refreshed == pinned[0], false)
	must(t, p.DeleteImage(patient(t), pinned[0]))
	again, err := pull(provider.ImageSource{Name: pinned[0], Trusted: true})
	must(t, err)
	want.Equal(t, again, pinned[0])

	registry.Close()
	cached, err := pull(trusted)
	must(t, err)
	want.Equal(t, cached, refreshed)
	_, err = pull(provider.ImageSource{Name: name, Trusted: true, Refresh: true})
	wantRefusal(t, err, protocol.CodeProviderFailed, "network")

	// What a crash has left goes at the next start.
	half := filepath.Join(p.dir, savedFolder, imagePrefix+strings.Repeat("0", 64)+".partial")
	must(t, os.MkdirAll(filepath.Join(half, "workspace"), 0o700))
	images, err := openAt(t, p.dir).Images(patient(t))
	must(t, err)
	want.Equal(t, len(images), 2)
	want.Equal(t, exists(half), false)
}

// spoiling changes the time in a gzip header, which nothing but the digest can tell.
type spoiling struct{ http.ResponseWriter }

func (s spoiling) Write(data []byte) (int, error) {
	if data = bytes.Clone(data); bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		data[4]++
	}
	return s.ResponseWriter.Write(data)
}
