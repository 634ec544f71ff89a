package protocol

import "time"

// The operations on images.
const (
	OpImageList   = "image.list"
	OpImageRemove = "image.remove"
	OpImagePulls  = "image.pulls"
)

// The codes of images.
const (
	CodeImageNotFound  Code = "image_not_found"
	CodeImageInvalid   Code = "image_invalid"
	CodeImageForbidden Code = "image_forbidden"
	CodeImageInUse     Code = "image_in_use"
)

// Image is one that a provider has cached on a node.
type Image struct {
	Digest    string    `json:"digest"`
	Names     []string  `json:"names,omitempty" doc:"The references that lead to it."`
	Bytes     int64     `json:"bytes" doc:"The size of its files."`
	AddedAt   time.Time `json:"addedAt"`
	Node      string    `json:"node"`
	Provider  string    `json:"provider"`
	Boxes     []string  `json:"boxes,omitempty" doc:"The ids of the live boxes that have it."`
	Snapshots []string  `json:"snapshots,omitempty" doc:"The ids of the snapshots and restore points that need it."`
}

// Images is a list of cached images.
type Images struct {
	Images []Image `json:"images"`
}

// RemoveImageRequest names a cached image.
type RemoveImageRequest struct {
	Image string `json:"image" doc:"A reference, or at least 12 digits of a digest."`
	Node  string `json:"node,omitempty" doc:"Only on this node."`
}

// ImagePull is how far a box's image has come, in bytes as they are sent.
type ImagePull struct {
	Box   string `json:"box"`
	Image string `json:"image,omitempty" doc:"Absent for an archive."`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// ImagePulls lists the pulls that are under way.
type ImagePulls struct {
	Pulls []ImagePull `json:"pulls"`
}
