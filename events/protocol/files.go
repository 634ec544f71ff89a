package protocol

import "time"

// FileKind tells files, folders and the rest apart.
type FileKind string

// The kinds of thing that a path can name.
const (
	FileRegular FileKind = "file"
	FileFolder  FileKind = "folder"
	FileOther   FileKind = "other"
)

// FileInfo describes a path in a box, with links followed inside the box.
type FileInfo struct {
	Kind    FileKind  `json:"kind" enum:"file,folder,other"`
	Size    int64     `json:"size"`
	Mode    uint32    `json:"mode" doc:"Permission bits, such as 420 for rw-r--r--."`
	ModTime time.Time `json:"modTime"`
}

// PathRequest names a path in a box.
type PathRequest struct {
	Box  string `json:"box"`
	Path string `json:"path" doc:"Absolute, or from /workspace."`
}

// Written says what a write to a box took in.
type Written struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}
