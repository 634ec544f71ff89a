package workers

import (
	"context"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/workers/image"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// minDigestPrefix is how many of a digest's first digits name an image.
const minDigestPrefix = 12

// Images lists what the nodes that can be reached have cached, newest first.
func (b *Boxes) Images(ctx context.Context) ([]protocol.Image, error) {
	images := []protocol.Image{}
	for _, node := range b.Nodes() {
		for _, id := range b.ProviderIDs(node) {
			p, _ := b.providerOn(node, id)
			lister, lists := remote.As[provider.ImageLister](p)
			if !lists {
				continue
			}
			cached, err := within(ctx, listTimeout, lister.Images)
			if err != nil && noderules.IsDevice(node) { // one member's machine must not keep admins from the fleet's images
				b.logger.Warn("a device did not list its images", "node", node, "error", err)
				continue
			} else if err != nil {
				return nil, providerFailed(id, "the list of images on node "+node, err)
			}
			for _, one := range cached {
				images = append(images, protocol.Image{Digest: one.Digest, Names: one.Names, Bytes: one.Bytes, AddedAt: one.Added, Node: node, Provider: id})
			}
		}
	}
	slices.SortStableFunc(images, func(a, b protocol.Image) int { return b.AddedAt.Compare(a.AddedAt) })
	return images, nil
}

// NamesImage reports whether text is one of an image's references or pinned names, or the start of its digest.
func NamesImage(text string, cached protocol.Image) bool {
	digits := strings.TrimPrefix(text[strings.LastIndex(text, "@")+1:], "sha256:")
	if len(digits) >= minDigestPrefix && strings.HasPrefix(cached.Digest, "sha256:"+digits) {
		return true
	}
	reference, err := image.Parse(text)
	return slices.Contains(cached.Names, text) || err == nil && slices.Contains(cached.Names, reference.String())
}

// RemoveImage deletes one of Images.
func (b *Boxes) RemoveImage(ctx context.Context, cached protocol.Image) error {
	p, err := b.providerOn(cached.Node, cached.Provider)
	if err != nil {
		return err
	}
	imager, err := imagerOf(p)
	if err == nil {
		err = imager.DeleteImage(ctx, cached.Digest)
	}
	if err != nil && protocol.CodeOf(err) == "" {
		return providerFailed(cached.Provider, "the removal of an image", err)
	}
	return err
}

// SavedImage returns the name under which an image travels like a snapshot, or "" for one that a registry can give again.
// Those are not copied, so that no node's word decides what a public digest means on another.
func SavedImage(pinned string) string {
	if !image.IsDigest(pinned) {
		return ""
	}
	return local.SavedImage(pinned)
}
