package mcpapi

import (
	"cmp"
	"context"
	"fmt"

	"github.com/berthworks/berth/events/protocol"
)

// maxEntries is the most that one listing gives, if their paths are short.
const maxEntries = 300

type folderInput struct {
	target
	Path  string `json:"path,omitempty" jsonschema:"A folder. The default is /workspace."`
	Depth int    `json:"depth,omitzero" jsonschema:"How many levels: 1 by default, and at most 64."`
	After string `json:"after,omitempty" jsonschema:"The next of the page before."`
}

type folderPage struct {
	Entries []entry `json:"entries"`
	Next    string  `json:"next,omitempty" jsonschema:"Set when there is more."`
	Note    string  `json:"note,omitempty"`
}

type entry struct {
	Path   string            `json:"path"`
	Kind   protocol.FileKind `json:"kind" jsonschema:"file, folder, link or other. A link has its target's, unless it leads nowhere."`
	Bytes  *int64            `json:"bytes,omitzero" jsonschema:"Of a file."`
	Target string            `json:"target,omitempty" jsonschema:"Of a link."`
}

func (a *agent) listFiles(ctx context.Context, in folderInput) (folderPage, error) {
	t, err := a.transferOf(ctx, pathInput{in.target, cmp.Or(in.Path, "/workspace")})
	if err != nil {
		return folderPage{}, err
	}
	r := protocol.ListFilesRequest{PathRequest: t.PathRequest, Depth: in.Depth, After: in.After, Limit: maxEntries}
	for {
		list, err := a.service.ListFiles(ctx, a.caller, r)
		page, size := folderPage{Next: list.Next}, 0
		for _, file := range list.Entries {
			// Only the box can say where a shorter page ends, so that is asked for.
			if size += len(file.Path) + len(file.Target); size > maxPage && len(page.Entries) > 0 {
				break
			}
			listed := entry{Path: file.Path, Kind: file.Kind, Target: file.Target}
			if file.Kind == protocol.FileRegular {
				listed.Bytes = &file.Size
			}
			page.Entries = append(page.Entries, listed)
		}
		if shown := len(page.Entries); shown < len(list.Entries) && shown < r.Limit {
			r.Limit = shown
			continue
		}
		if page.Next != "" {
			page.Note = fmt.Sprintf("Cut after %d entries. For more, call again with after set to next.", len(page.Entries))
		}
		return page, err
	}
}
