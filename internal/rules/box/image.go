package box

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const maxImageName = 512

// checkImage leaves the grammar of a reference to the provider.
func checkImage(r protocol.BootRequest) error {
	const remedy = "give a reference such as debian:13 or ghcr.io/owner/name@sha256:DIGEST, or the path of an archive"
	switch _, afterAt, _ := strings.Cut(r.Image, "@"); {
	case len(r.Image) > maxImageName || strings.ContainsFunc(r.Image, func(c rune) bool { return c <= ' ' || c > '~' }):
		return invalid("the image", remedy, "must be named by up to %d ASCII characters without spaces", maxImageName)
	case strings.Contains(afterAt, "/") || strings.Contains(r.Image, "://"):
		// It would be stored in the clear.
		return invalid("the image", remedy, "must be named without a scheme, a user or a password")
	case r.Image != "" && r.ImageUpload != "":
		return invalid("the box", "give image or imageUpload", "cannot start from two images")
	case r.RefreshImage && r.Image == "":
		return invalid("--pull", "name an image of a registry, with --image", "has nothing to pull")
	}
	return nil
}

// startFromImage does not count the box as a user of an uploaded image, which the boot puts into its provider's cache.
func startFromImage(v *state.View, who access.Principal, spec *events.BoxBootRequested, r protocol.BootRequest) error {
	if r.ImageUpload != "" {
		if archive, ok := uploads.Get(v, r.ImageUpload); !ok || archive.Actor != who.Name {
			return protocol.Errorf(protocol.CodeUploadNotFound, "upload the image again, and boot within the hour", "no upload has the id %.64q", r.ImageUpload)
		}
	}
	spec.Image, spec.ImageUpload, spec.RefreshImage = r.Image, r.ImageUpload, r.RefreshImage
	return nil
}

// hasImage reports whether a box that has been set up so is from the image that is asked for, if any is.
func hasImage(has events.BoxSetup, image, upload string) bool {
	return upload == "" && (image == "" || image == has.Image || image == has.PinnedImage)
}

// pinImage also reaches the snapshots that were asked for during the boot.
func (e *evolution) pinImage(pinned string) {
	if pinned == "" {
		return
	}
	pin := func(setup *events.BoxSetup) {
		setup.PinnedImage, setup.ImageUpload, setup.RefreshImage = pinned, "", false
	}
	pin(&e.box.Spec.BoxSetup)
	for _, id := range e.box.Snapshots {
		changeSnapshot(e.tx, id, func(s *Snapshot) { pin(&s.Spec.BoxSetup) })
	}
}

// NoteImageUsers fills in which boxes and snapshots each of the images has. A box also has those that spare names for it.
func NoteImageUsers(v *state.View, images []protocol.Image, spare func(v *state.View, box string) (pinned []string)) {
	type place struct{ node, provider, digest string }
	byPlace := map[place]*protocol.Image{}
	for i, image := range images {
		byPlace[place{image.Node, image.Provider, image.Digest}] = &images[i]
	}
	imageOf := func(spec events.BoxBootRequested, pinned string) *protocol.Image {
		return byPlace[place{spec.Node, spec.Provider, pinned[strings.LastIndex(pinned, "@")+1:]}]
	}
	for _, id := range Live.Scan(v, "", "") {
		box, _ := Boxes.Get(v, id)
		for _, pinned := range append(spare(v, id), box.Spec.PinnedImage) {
			if image := imageOf(box.Spec, pinned); image != nil && !slices.Contains(image.Boxes, id) {
				image.Boxes = append(image.Boxes, id)
			}
		}
	}
	for _, id := range Kept.Scan(v, "", "") {
		snapshot, _ := Snapshots.Get(v, id)
		if image := imageOf(snapshot.Spec, snapshot.Spec.PinnedImage); image != nil {
			image.Snapshots = append(image.Snapshots, id)
		}
	}
}
