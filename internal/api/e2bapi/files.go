package e2bapi

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"path"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// metadataPrefix sets E2B's metadata apart from a file's other attributes.
	metadataPrefix = "e2b."

	// A listing is one answer, put together from berth's pages.
	maxListed, maxListedPages = 100_000, 16
)

func (d *door) fileRoutes() []daemonRoute {
	rpc := func(method, name string, serve daemonHandler) daemonRoute {
		return daemonRoute{pattern: "POST /filesystem.Filesystem/" + method, name: "e2b.file." + name, serve: serve}
	}
	polled := &pollers{door: d, byBox: map[string]map[string]*poller{}}
	return []daemonRoute{
		rpc("Stat", "stat", unary(d.statFile)),
		rpc("ListDir", "list", unary(d.listDir)),
		rpc("MakeDir", "mkdir", unary(d.makeDir)),
		rpc("Move", "move", unary(d.moveFile)),
		rpc("Remove", "remove", unary(d.removeFile)),
		rpc("WatchDir", "watch", stream(watchReply{Keepalive: &struct{}{}}, d.watchDir)),
		rpc("CreateWatcher", "create_watcher", unary(polled.create)),
		rpc("GetWatcherEvents", "poll_watcher", unary(polled.poll)),
		rpc("RemoveWatcher", "remove_watcher", unary(polled.remove)),
		{pattern: "GET /files", name: "e2b.file.read", serve: d.download, signedBy: signedFor("read")},
		{pattern: "POST /files", name: "e2b.file.write", serve: d.upload, signedBy: signedFor("write")},
	}
}

// fromHome makes a relative path start from the user's home, where berth would start it from /workspace.
func fromHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") || strings.HasPrefix(name, "/") {
		return name
	}
	return "~/" + name
}

func (v visit) home() string {
	if v.user == defaultUser {
		return userHome
	}
	return "/root"
}

func (v visit) at(name string) protocol.PathRequest {
	return protocol.PathRequest{Box: v.box.ID, Path: fromHome(name), User: v.user}
}

// inTurn waits for a place among a box's transfers, since the SDK starts those of a whole batch at once. A full node
// refuses with the same code, but may have been sent content, so nothing is repeated once begun is true. That may be nil.
func inTurn[T any](ctx context.Context, begun func() bool, transfer func() (T, error)) (T, error) {
	const firstPause, longestPause = 10 * time.Millisecond, time.Second
	deadline := time.Now().Add(bodyTimeout)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		answer, err := transfer()
		if protocol.CodeOf(err) != protocol.CodeLimitReached || begun != nil && begun() || time.Now().After(deadline) {
			return answer, err
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return answer, context.Cause(ctx)
		}
	}
}

type fileEntry struct {
	Name          string            `json:"name"`
	Path          string            `json:"path"`
	Type          string            `json:"type,omitzero"`
	Size          int64             `json:"size,omitzero,string"`
	Mode          uint32            `json:"mode,omitzero"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitzero"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

func entryOf(file protocol.FileInfo) *fileEntry {
	entry := &fileEntry{
		Name: path.Base(file.Path), Path: file.Path, Size: file.Size, Mode: file.Mode, Owner: file.Owner, Group: file.Group,
		ModifiedTime: file.ModTime.UTC(), SymlinkTarget: file.Target, Metadata: map[string]string{},
	}
	mode := fs.FileMode(file.Mode)
	switch file.Kind {
	case protocol.FileRegular:
		entry.Type = "FILE_TYPE_FILE"
	case protocol.FileFolder:
		entry.Type, mode = "FILE_TYPE_DIRECTORY", mode|fs.ModeDir
	case protocol.FileLink:
		entry.Type, mode = "FILE_TYPE_SYMLINK", mode|fs.ModeSymlink
	}
	entry.Permissions = mode.String()
	for key, value := range file.Metadata {
		if key, ours := strings.CutPrefix(key, metadataPrefix); ours {
			entry.Metadata[key] = value
		}
	}
	return entry
}

type pathRequest struct {
	Path string `json:"path"`
}

type entryReply struct {
	Entry *fileEntry `json:"entry"`
}

func replyWith(file protocol.FileInfo, err error) (entryReply, error) {
	return entryReply{entryOf(file)}, err
}

// errNoPath keeps a path that was left out by mistake from meaning the whole home.
func errNoPath() error { return connectError("invalid_argument", "the request names no path") }

func (d *door) statFile(ctx context.Context, v visit, r pathRequest) (entryReply, error) {
	return replyWith(d.service.Stat(ctx, v.caller, v.at(r.Path)))
}

type listDirRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type listDirReply struct {
	Entries []*fileEntry `json:"entries"`
}

func (d *door) listDir(ctx context.Context, v visit, r listDirRequest) (reply listDirReply, _ error) {
	request := protocol.ListFilesRequest{PathRequest: v.at(r.Path), Depth: int(min(r.Depth, protocol.MaxListDepth)), Limit: protocol.MaxListEntries}
	for range maxListedPages {
		page, err := d.service.ListFiles(ctx, v.caller, request)
		if err != nil {
			return reply, err
		}
		for _, file := range page.Entries {
			reply.Entries = append(reply.Entries, entryOf(file))
			// A great depth is how callers ask for everything, and is refused only if something would be left out.
			if depth := 1 + strings.Count(file.Path, "/") - strings.Count(reply.Entries[0].Path, "/"); depth == protocol.MaxListDepth &&
				r.Depth > protocol.MaxListDepth && file.Kind == protocol.FileFolder && !d.isEmpty(ctx, v, file.Path) {
				return reply, connectError("invalid_argument", "a listing goes at most %d folders deep; list the deeper ones by themselves", protocol.MaxListDepth)
			}
		}
		if request.After = page.Next; len(reply.Entries) > maxListed {
			break
		} else if page.Next == "" {
			return reply, nil
		}
	}
	return reply, connectError("invalid_argument", "a listing has at most %d entries, or fewer with long paths; ask for less depth", maxListed)
}

func (d *door) isEmpty(ctx context.Context, v visit, folder string) bool {
	page, err := d.service.ListFiles(ctx, v.caller, protocol.ListFilesRequest{PathRequest: v.at(folder), Limit: 1})
	return err == nil && len(page.Entries) == 0
}

func (d *door) makeDir(ctx context.Context, v visit, r pathRequest) (entryReply, error) {
	made, err := inTurn(ctx, nil, func() (protocol.FileInfo, error) { return d.service.MakeFolder(ctx, v.caller, v.at(r.Path)) })
	if protocol.CodeOf(err) == protocol.CodeFileExists {
		err = connectError("already_exists", "%v", err)
	}
	return replyWith(made, err)
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func (d *door) moveFile(ctx context.Context, v visit, r moveRequest) (entryReply, error) {
	if r.Source == "" || r.Destination == "" {
		return entryReply{}, errNoPath()
	}
	request := protocol.MoveFileRequest{PathRequest: v.at(r.Source), To: fromHome(r.Destination)}
	return replyWith(inTurn(ctx, nil, func() (protocol.FileInfo, error) { return d.service.MoveFile(ctx, v.caller, request) }))
}

func (d *door) removeFile(ctx context.Context, v visit, r pathRequest) (protocol.Empty, error) {
	if r.Path == "" {
		return protocol.Empty{}, errNoPath()
	}
	request := protocol.RemoveFileRequest{PathRequest: v.at(r.Path), Recursive: true}
	reply, err := inTurn(ctx, nil, func() (protocol.Empty, error) { return d.service.RemoveFile(ctx, v.caller, request) })
	if protocol.CodeOf(err) == protocol.CodeFileNotFound {
		err = nil
	}
	return reply, err
}
