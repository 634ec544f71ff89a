package protocol

import "time"

// The operations on a box's files, beside OpFileStat.
const (
	OpFileList   = "file.list"
	OpFileMkdir  = "file.mkdir"
	OpFileMove   = "file.move"
	OpFileRemove = "file.remove"

	RouteFileWatch = "/v1/file.watch"
)

// The limits of those operations.
const (
	MaxListDepth   = 64
	MaxListEntries = 10_000 // on a page
	// MaxFileMetadata is the most bytes in a file's keys and values together.
	MaxFileMetadata = 4096
)

// FileKind tells files, folders and the rest apart.
type FileKind string

// The kinds of thing that a path can name.
const (
	FileRegular FileKind = "file"
	FileFolder  FileKind = "folder"
	FileLink    FileKind = "link" // that leads nowhere
	FileOther   FileKind = "other"
)

// FileInfo describes a path in a box, with links followed inside the box.
type FileInfo struct {
	Path     string            `json:"path,omitzero" doc:"Absolute. Bytes that are not UTF-8 are shown as U+FFFD."`
	Kind     FileKind          `json:"kind" enum:"file,folder,link,other" doc:"A link has the kind of its target, unless it leads nowhere."`
	Size     int64             `json:"size"`
	Mode     uint32            `json:"mode" doc:"Permission bits, such as 420 for rw-r--r--."`
	ModTime  time.Time         `json:"modTime"`
	Owner    string            `json:"owner,omitzero" doc:"A name in the box, or else a number."`
	Group    string            `json:"group,omitzero"`
	Target   string            `json:"target,omitzero" doc:"Of a link: the path that it leads to, or its text if it leads nowhere."`
	Metadata map[string]string `json:"metadata,omitempty" doc:"The extended attributes whose names start with user., without that."`
}

// PathRequest names a path in a box.
type PathRequest struct {
	Box  string `json:"box"`
	Path string `json:"path" doc:"Absolute, from /workspace, or after ~/ from the user's home."`
	User string `json:"user,omitzero" doc:"The user of the box who owns what is made, and whose home ~ is. By default the box's own."`
}

// ListFilesRequest asks for what a folder holds.
type ListFilesRequest struct {
	PathRequest
	Depth int    `json:"depth,omitzero" doc:"From 1, the default, to 64. Links to folders are not entered."`
	Limit int    `json:"limit,omitzero" doc:"At most 10000; 1000 by default."`
	After string `json:"after,omitzero" doc:"The previous page's next."`
}

// FileList is a page of a listing. Names are in the order of their bytes, and each folder is followed by what it holds.
type FileList struct {
	Entries []FileInfo `json:"entries"`
	Next    string     `json:"next,omitzero" doc:"Set if more remain."`
}

// MoveFileRequest gives a file, a link or a folder another path.
type MoveFileRequest struct {
	PathRequest
	To string `json:"to" doc:"Its whole new path, whose parents are made. A file or an empty folder there is replaced."`
}

// RemoveFileRequest deletes a file, a link or a folder.
type RemoveFileRequest struct {
	PathRequest
	Recursive bool `json:"recursive,omitzero" doc:"Needed for a folder that holds anything."`
}

// WatchRequest asks to be told of the changes in a folder.
type WatchRequest struct {
	PathRequest
	Recursive bool `json:"recursive,omitzero"`
	// Describe fills in FileChange.File.
	Describe bool `json:"describe,omitzero"`
}

// ChangeKind says what has happened to a path.
type ChangeKind string

// The kinds of change.
const (
	ChangeCreated    ChangeKind = "created" // or moved there
	ChangeWritten    ChangeKind = "written"
	ChangeRemoved    ChangeKind = "removed"
	ChangeMovedAway  ChangeKind = "moved_away"
	ChangeAttributes ChangeKind = "attributes"
)

// FileChange is one change in a folder that is watched.
type FileChange struct {
	Kind ChangeKind `json:"kind"`
	Name string     `json:"name"`          // from that folder
	File *FileInfo  `json:"file,omitzero"` // as it was found afterwards, if it was
}

// WatchLine is a line of a watch over HTTP. One with neither field is a sign of life, and one with an Error is the last.
type WatchLine struct {
	Change *FileChange `json:"change,omitzero"`
	Error  *Error      `json:"error,omitzero"`
}

// Written says what a write to a box took in.
type Written struct {
	Path   string `json:"path,omitzero" doc:"Absolute."`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}
