package protocol

// The codes of images.
const (
	CodeImageNotFound Code = "image_not_found"
	CodeImageInvalid  Code = "image_invalid"
	CodeImageInUse    Code = "image_in_use"
)
