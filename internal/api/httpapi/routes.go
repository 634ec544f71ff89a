package httpapi

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

// route is one that is not a command or query of the table.
type route struct {
	method, path  string
	name, summary string
	roles         service.Roles // nil for a route that needs no person's token
	query         []string      // those that are optional end in "?"
	media         string        // of a GET's answer or another method's request; empty for a WebSocket
	answer        reflect.Type  // the JSON that another method than GET answers with
	serve         func(h *handler, w http.ResponseWriter, r *http.Request, caller service.Caller) error
}

func routes() []route {
	const get, put = http.MethodGet, http.MethodPut
	members, boxPath, written := service.Members, []string{"box", "path", "user?"}, reflect.TypeFor[protocol.Written]()
	return slices.Concat([]route{
		{get, protocol.RouteExecStream, "exec.stream", "Open a WebSocket to a command's input and output", members, []string{"exec"}, "", nil, (*handler).execStream},
		{get, protocol.RouteFile, "file.read", "Read a file", members, boxPath, octetStream, nil, (*handler).download},
		{put, protocol.RouteFile, "file.write", "Write a file in one step, creating its parents", members, []string{"box", "path", "user?", "mode?", "metadata?"}, octetStream, written, (*handler).upload},
		{get, protocol.RouteFileWatch, "file.watch", "Follow the changes in a folder, as lines of JSON", members, []string{"box", "path", "user?", "recursive?", "describe?"}, jsonLines, nil, (*handler).watchFiles},
		{get, protocol.RouteTree, "tree.read", "Read a folder as a tar archive", members, boxPath, tarArchive, nil, (*handler).download},
		{put, protocol.RouteTree, "tree.write", "Unpack a tar archive into a folder", members, boxPath, tarArchive, written, (*handler).upload},
		{put, protocol.RouteUpload, "upload.store", "Store a tar archive for a box to start from", members, []string{"folder?"}, tarArchive, reflect.TypeFor[protocol.Upload](), (*handler).storeUpload},
		{get, protocol.RouteStart, "start.read", "Read the archive that a workspace began as", members, []string{"box"}, tarArchive, nil, archive((*service.Service).DownloadStart)},
		{get, protocol.RouteWorkspace, "workspace.read", "Read a workspace or its restore point, waking nothing", members, []string{"box"}, tarArchive, nil, archive((*service.Service).DownloadWorkspace)},
		{get, protocol.RouteArtifact, "artifact.read", "Read a file that a run has kept, or a folder as a tar archive", service.Readers, []string{"run", "name"}, octetStream, nil, (*handler).artifact},
		{get, protocol.RouteEvents, "event.follow", "Follow the log as Server-Sent Events", service.Everyone, feedFilters(), eventStream, nil, (*handler).feed},
	}, cloudEventRoutes(), auditRoutes(), backupRoutes(), monitorRoutes(), terminalRoutes(), deviceRoutes())
}
