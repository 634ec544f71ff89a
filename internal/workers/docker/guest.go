package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"sync"

	"github.com/berthworks/berth/internal/workers/guest/program"
	"github.com/berthworks/berth/internal/workers/providerkit"
)

const (
	guestFolder = "/.berth"
	guestPath   = guestFolder + "/guest"
	// emptyImage is the system of containers that need only the guest.
	emptyImage = "berth-empty:latest"
)

func (d daemon) arch() string {
	return cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[d.Architecture], d.Architecture)
}

// installing is shared, as one home may be opened twice in a process.
var installing providerkit.Locks[string]

// home keeps the guests of servers apart that share a daemon, so that none upsets what another is installing.
func (p *docker) home() string { return digestOf(p.config.Dir)[:8] }

// guest returns the volume that holds this build's guest. A container of the same name, which never runs, says that it is
// whole, and keeps it and emptyImage from being pruned.
func (p *docker) guest(ctx context.Context, d daemon) (mount, error) {
	file, err := program.Open(d.arch())
	if err != nil {
		return mount{}, err
	}
	defer file.Close()
	digest, err := guestDigest(file)
	if err != nil {
		return mount{}, err
	}
	m := mount{
		Type: "volume", Source: "berth-guest-" + p.home() + "-" + digest, Target: guestFolder, ReadOnly: true,
		VolumeOptions: &volumeOptions{NoCopy: true, Labels: map[string]string{labelGuest: p.home()}},
	}
	return m, installing.Hold(ctx, m.Source, func() error {
		if _, err := p.inspect(ctx, m.Source); !isMissing(err) {
			return err
		}
		if err := p.install(ctx, m, file); err != nil {
			return err
		}
		p.removeOtherGuests(ctx, m.Source)
		return nil
	})
}

// digests spares reading a guest again. A file that an upgrade has replaced has another key.
var (
	digestsMu sync.Mutex
	digests   = map[string]string{}
)

func guestDigest(file *os.File) (string, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	key := fmt.Sprint(file.Name(), " ", info.Size(), info.ModTime())
	digestsMu.Lock()
	defer digestsMu.Unlock()
	if digests[key] == "" {
		hash := sha256.New()
		if _, err := io.Copy(hash, file); err != nil {
			return "", err
		}
		digests[key] = hex.EncodeToString(hash.Sum(nil)[:16])
	}
	return digests[key], nil
}

func (p *docker) install(ctx context.Context, m mount, file *os.File) error {
	_, err := p.image(ctx, emptyImage)
	if isMissing(err) {
		const emptyArchive = 1024
		err = p.follow(ctx, "POST /images/create?fromSrc=-&repo="+emptyImage, bytes.NewReader(make([]byte, emptyArchive)), func(step) {})
	}
	info, statErr := file.Stat()
	partial := m.Source + "-partial"
	if err := cmp.Or(err, statErr, p.removeContainer(ctx, partial)); err != nil {
		return err
	}
	m.ReadOnly = false
	if err := p.create(ctx, partial, newRecipe(emptyImage, m, nil)); err != nil {
		return err
	}
	var head bytes.Buffer
	if err := tar.NewWriter(&head).WriteHeader(&tar.Header{Name: path.Base(guestPath), Mode: 0o555, Size: info.Size()}); err != nil {
		return err
	}
	const block = 512
	archive := io.MultiReader(&head, io.NewSectionReader(file, 0, info.Size()), bytes.NewReader(make([]byte, -info.Size()&(block-1)+2*block)))
	if err := p.do(ctx, "PUT /containers/"+partial+"/archive?path="+guestFolder, archive, nil); err != nil {
		return err
	}
	return p.do(ctx, "POST /containers/"+partial+"/rename?name="+m.Source, nil, nil)
}

// removeOtherGuests removes those of earlier builds that no box uses. What fails is tried again at the next upgrade.
func (p *docker) removeOtherGuests(ctx context.Context, current string) {
	volumes, _ := p.volumes(ctx, filter("label", labelGuest+"="+p.home()))
	for _, v := range volumes {
		users, err := p.containers(ctx, filter("volume", v.Name))
		holders, _ := p.containers(ctx, filter("name", "^/?"+v.Name))
		if v.Name != current && err == nil && len(users) <= len(holders) && p.removeContainers(ctx, v.Name) == nil {
			_ = p.do(ctx, "DELETE /volumes/"+v.Name, nil, nil)
		}
	}
}
