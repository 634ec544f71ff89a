package provider

import (
	"context"
	"io"

	"github.com/berthworks/berth/events/protocol"
)

// FileManager is a Box that can do more with files than Files. Failures are those of Files, protocol.CodeFileExists
// and protocol.CodeUserNotFound.
type FileManager interface {
	// Describe is Stat with all of the FileInfo, also for a link that leads nowhere.
	Describe(ctx context.Context, at Place) (protocol.FileInfo, error)
	// List returns up to limit entries. It may return fewer, but never none while more remain.
	List(ctx context.Context, at Place, depth, limit int, after string) (protocol.FileList, error)
	// MakeFolder makes the parents too. A folder that is there already is protocol.CodeFileExists.
	MakeFolder(ctx context.Context, at Place) (protocol.FileInfo, error)
	// Move makes the parents of to, and describes what is there afterwards.
	Move(ctx context.Context, at Place, to string) (protocol.FileInfo, error)
	// Delete follows no link in the last place of the path, or below it.
	Delete(ctx context.Context, at Place, recursive bool) error
	// Fetch is ReadFile or ReadTree.
	Fetch(ctx context.Context, at Place, tree bool) (io.ReadCloser, error)
	// Store is WriteFile or WriteTree, and returns the absolute path.
	Store(ctx context.Context, at Place, how Storing, content io.Reader) (string, error)
	// Watch returns once no later change can be missed. The watch ends with ctx.
	Watch(ctx context.Context, at Place, recursive, describe bool) (Changes, error)
}

// Place is a path as Files takes it, or one that starts from a user's home with "~/".
type Place struct {
	Path string
	// User, by default root, also owns what is made. It does not narrow what may be done.
	User string
}

// Storing says what content is to become.
type Storing struct {
	Tree bool   `json:"tree,omitzero"`
	Mode uint32 `json:"mode,omitzero"`
	// KeepMode leaves a file that is replaced its permissions, so that Mode is only for a new one.
	KeepMode bool              `json:"keepMode,omitzero"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Changes is a watch on a folder.
type Changes interface {
	// Next waits for a change. It fails with protocol.CodeLimitReached rather than leave one out, and with
	// protocol.CodeFileNotFound once the folder has gone.
	Next() (protocol.FileChange, error)
	Close() error
}
