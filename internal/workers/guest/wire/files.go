package wire

import "github.com/berthworks/berth/events/protocol"

// The calls of provider.FileManager. Each takes Request.Path and Request.Files.
//
//	describe, list, make-folder, move, delete   → Request  ← Reply, FileAnswer
//	fetch                                       → Request  ← Reply, body, Reply
//	store                                       → Request, body  ← Reply, FileAnswer
//	watch                                       → Request  ← Reply, and for each change Reply, FileAnswer
const (
	CallDescribe   Call = "describe"
	CallList       Call = "list"
	CallMakeFolder Call = "make-folder"
	CallMove       Call = "move"
	CallDelete     Call = "delete"
	CallFetch      Call = "fetch"
	CallStore      Call = "store"
	CallWatch      Call = "watch"
)

// Their refusals, beside those of any file.
const (
	FaultExists     FaultKind = "exists"
	FaultWatchLimit FaultKind = "watch-limit"
)

const (
	// MaxFileAnswer bounds an encoded FileAnswer.
	MaxFileAnswer = 8 << 20
	// MaxShownPath bounds a path in one: a home and a path from it, with each byte shown as U+FFFD.
	MaxShownPath = 3 * 2 * 4096
	// MaxOwnerName bounds the name of a user or a group.
	MaxOwnerName = 256
)

// Files holds the arguments of those calls.
type Files struct {
	User      string            `json:"user,omitzero"`
	To        []byte            `json:"to,omitzero"`
	Depth     int               `json:"depth,omitzero"`
	Limit     int               `json:"limit,omitzero"`
	After     string            `json:"after,omitzero"`
	Recursive bool              `json:"recursive,omitzero"`
	Describe  bool              `json:"describe,omitzero"`
	Tree      bool              `json:"tree,omitzero"`
	KeepMode  bool              `json:"keepMode,omitzero"`
	Metadata  map[string]string `json:"metadata,omitempty"`
}

// FileAnswer has the one field that its call answers with.
type FileAnswer struct {
	File   protocol.FileInfo   `json:"file,omitzero"`
	List   protocol.FileList   `json:"list,omitzero"`
	Change protocol.FileChange `json:"change,omitzero"`
	Path   string              `json:"path,omitzero"`
}
