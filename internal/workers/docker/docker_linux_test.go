package docker

import (
	"archive/tar"
	"bytes"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
	_ "github.com/berthworks/berth/internal/workers/guest"
	_ "github.com/berthworks/berth/internal/workers/guest/syncend"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

// rig is the one daemon that all cases share.
type rig struct {
	*testenv.Docker
	dir string
}

// TryProvider is exported so that the tests with a server, which cannot be in this package, share its daemon.
func TryProvider(t *testing.T, daemon *testenv.Docker) {
	r := &rig{Docker: daemon, dir: t.TempDir()}
	t.Run("contract", func(t *testing.T) {
		providertest.Run(t, providertest.Subject{
			Open: func(*testing.T) provider.Provider { return r.open() }, Leftovers: r.leftovers, Image: r.image, SideBySide: true, ShareBox: true,
			Halt: func(t *testing.T, ref provider.Ref) {
				want.NoError(t, r.Do("POST /containers/"+box(ref).name()+"/kill", nil, nil))
				want.NoError(t, r.Do("POST /containers/"+box(ref).name()+"/wait", nil, nil))
			},
		})
	})
	for name, try := range ownCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			try(r, t)
		})
	}
}

// open returns a provider that makes no shortcuts, so that the contract holds the relay to its promises.
func (r *rig) open() *docker {
	p := New(Config{Dir: r.dir, Host: r.Host}).(*docker)
	p.shortcutTries = nil
	return p
}

func (r *rig) leftovers(t *testing.T, ref provider.Ref) (found []string) {
	var containers []struct{ Names []string }
	var volumes struct{ Volumes []volume }
	want.NoError(t, r.Do("GET /containers/json?all=1&"+filter("name", ref.Box), nil, &containers))
	want.NoError(t, r.Do("GET /volumes?"+filter("name", ref.Box), nil, &volumes))
	for _, c := range containers {
		found = append(found, c.Names...)
	}
	for _, v := range volumes.Volumes {
		found = append(found, v.Name)
	}
	notes, err := filepath.Glob(filepath.Join(r.dir, box(ref).name()+".*"))
	want.NoError(t, err)
	return append(found, notes...)
}

// image gives each test images of its own, since they run side by side.
func (r *rig) image(t *testing.T, version string) provider.ImageSource {
	name := "test-" + digestOf(t.Name()) + ":" + version
	if r.Do("GET /images/"+name+"/json", nil, nil) == nil {
		return provider.ImageSource{Name: name, Trusted: true}
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	want.NoError(t, archive.WriteHeader(&tar.Header{Name: "etc/version", Mode: 0o644, Size: int64(len(version))}))
	_, _ = archive.Write([]byte(version)) // Close fails too
	want.NoError(t, archive.Close())
	p, scratch := r.open(), strings.Replace(name, ":", "-", 1)
	defer p.Close()
	want.NoError(t, p.do(t.Context(), "POST /containers/create?name="+scratch, map[string]any{"Image": ownDefault, "Cmd": []string{"sh"}}, nil))
	want.NoError(t, r.Do("PUT /containers/"+scratch+"/archive?path=/", &packed, nil))
	want.NoError(t, p.do(t.Context(), "POST /commit?container="+scratch+"&repo="+url.QueryEscape(name), map[string]any{"Env": []string{"VERSION=" + version}}, nil))
	want.NoError(t, r.Do("DELETE /containers/"+scratch, nil, nil))
	return provider.ImageSource{Name: name, Trusted: true}
}
