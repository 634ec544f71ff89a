package provider

import (
	"context"
	"time"
)

// Imager is a Provider whose boxes can start from an image.
//
// Booting an asleep box with another Spec.Image swaps its system, and keeps its workspace and homes. If that boot fails,
// a boot with the earlier image finds the box just as it was.
type Imager interface {
	// Pull fetches an image unless it is cached, and returns a name that means those bytes for good. Such a name can be
	// pulled too. Progress, which may be nil, counts bytes. Refusals are protocol.CodeImageNotFound, CodeImageInvalid
	// and CodeImageForbidden.
	Pull(ctx context.Context, from ImageSource, progress func(done, total int64)) (pinned string, err error)
	// Commit keeps a sleeping box's system (its image and its own changes, without workspace, homes and mounts) as an
	// image of this provider's. The name is as a Keeper's, and a repeat with it returns the same image.
	Commit(ctx context.Context, ref Ref, name string) (pinned string, err error)
	// DeleteImage refuses with protocol.CodeImageInUse while a box has the image. A missing one is a success.
	DeleteImage(ctx context.Context, pinned string) error
}

// ImageSource has one of Name and Archive.
type ImageSource struct {
	// Name is an OCI reference, or a pinned name.
	Name string `json:"name,omitzero"`
	// Archive is the path of a tar file on this machine: an OCI layout, or what docker save writes. It is not to be trusted.
	Archive string `json:"-"`
	// Refresh asks the registry what a tag means now, even if it is cached.
	Refresh bool `json:"refresh,omitzero"`
	// Trusted lets the pull reach private addresses and this machine, use the machine's registry credentials, and find
	// the tags that were cached with those. A provider that cannot keep a pull from all that refuses one without it.
	Trusted bool `json:"trusted,omitzero"`
}

// ImageLister is an Imager that can say what it has cached.
type ImageLister interface {
	Images(ctx context.Context) ([]Image, error)
}

// Image is a cached image.
type Image struct {
	// Digest is "sha256:" and 64 digits. Each of the image's pinned names ends with it, and it is one itself.
	Digest string `json:"digest"`
	// Names are the references that lead to it.
	Names []string  `json:"names,omitempty"`
	Bytes int64     `json:"bytes"`
	Added time.Time `json:"added"`
}
