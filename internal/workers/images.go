package workers

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/image"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

func imagerOf(p provider.Provider) (provider.Imager, error) {
	if imager, can := remote.As[provider.Imager](p); can {
		return imager, nil
	}
	return nil, cannot(p, "start a box from an image", "leave --image and config.image out, or use another provider")
}

// bootSpec is specOf, with the manifest's config.
func (b *Boxes) bootSpec(row box.Box) (spec provider.Spec, err error) {
	if spec = specOf(row, row.Shape()); row.Spec.Manifest == nil {
		return spec, nil
	}
	var manifest struct {
		Config map[string]json.RawMessage `json:"config"`
	}
	if err := b.vault.UnsealJSON(row.Spec.Manifest, &manifest); err != nil {
		return spec, err
	}
	if delete(manifest.Config, "image"); len(manifest.Config) > 0 {
		spec.Config, err = json.Marshal(manifest.Config)
	}
	return spec, err
}

// pull has a box's image put into a provider's cache, and returns its pinned name, or "" for a box that has none.
func (b *Boxes) pull(ctx context.Context, p provider.Provider, job box.Job) (pinned string, err error) {
	setup := job.Box.Spec.BoxSetup
	if !setup.HasImage() {
		return "", nil
	}
	imager, err := imagerOf(p)
	if err != nil {
		return "", err
	}
	from := provider.ImageSource{Name: cmp.Or(setup.PinnedImage, setup.Image), Refresh: setup.RefreshImage, Trusted: job.OfAdmin}
	if from.Name == "" {
		if from.Archive, err = b.localUpload(setup.ImageUpload); err != nil {
			return "", err
		}
	}
	if reference, err := image.Parse(from.Name); err == nil && slices.ContainsFunc(b.registries, reference.IsOn) {
		from.Trusted = true
	}
	defer b.pulls.Delete(job.Box.ID)
	return imager.Pull(ctx, from, func(done, total int64) {
		b.pulls.Store(job.Box.ID, pulling{job.Box.Owner, protocol.ImagePull{Box: job.Box.ID, Image: setup.Image, Done: done, Total: total}})
	})
}

type pulling struct {
	owner string
	protocol.ImagePull
}

// Pulls returns those that are under way for an owner's boxes.
func (b *Boxes) Pulls(owner string) []protocol.ImagePull {
	pulls := []protocol.ImagePull{}
	for _, value := range b.pulls.Range {
		if pull := value.(pulling); pull.owner == owner {
			pulls = append(pulls, pull.ImagePull)
		}
	}
	slices.SortFunc(pulls, func(a, b protocol.ImagePull) int { return cmp.Compare(a.Box, b.Box) })
	return pulls
}
