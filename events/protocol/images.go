package protocol

// The codes of images.
const (
	CodeImageNotFound  Code = "image_not_found"
	CodeImageInvalid   Code = "image_invalid"
	CodeImageForbidden Code = "image_forbidden"
	CodeImageInUse     Code = "image_in_use"
)
