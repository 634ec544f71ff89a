package client

import (
	"context"
	"io"
	"net/url"

	"github.com/berthworks/berth/events/protocol"
)

// Upload stores a tar archive for BootRequest.Upload, to be used within an hour. Folder says where it was made from.
func (c *Client) Upload(ctx context.Context, folder string, archive io.Reader) (protocol.Upload, error) {
	return upload[protocol.Upload](ctx, c, protocol.RouteUpload+"?folder="+url.QueryEscape(folder), archive)
}

// ReadStart opens the archive that a box's workspace began as. It is empty for a box that began with none.
func (c *Client) ReadStart(ctx context.Context, box string) (io.ReadCloser, error) {
	return c.download(ctx, protocol.RouteStart+"?box="+url.QueryEscape(box))
}

// ReadWorkspace opens a box's workspace, or else its restore point, as a tar archive that is not to be trusted.
// It does not wake the box.
func (c *Client) ReadWorkspace(ctx context.Context, box string) (io.ReadCloser, error) {
	return c.download(ctx, protocol.RouteWorkspace+"?box="+url.QueryEscape(box))
}

// MarkApplied records that a box's work has been brought back, so that low disk may take its restore point.
func (c *Client) MarkApplied(ctx context.Context, box string) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxApplied, protocol.BoxRequest{Box: box})
}

// Undelete brings a box back from its restore point.
func (c *Client) Undelete(ctx context.Context, r protocol.UndeleteRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxUndelete, r)
}

// Fork boots a new box with the settings and the present files of another.
func (c *Client) Fork(ctx context.Context, r protocol.ForkRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxFork, r)
}

// Snapshot keeps a copy of a box's files.
func (c *Client) Snapshot(ctx context.Context, r protocol.SnapshotRequest) (protocol.Snapshot, error) {
	return command[protocol.Snapshot](ctx, c, protocol.OpSnapshotTake, r)
}

// Snapshots lists the snapshots and restore points, oldest first, through all the pages.
func (c *Client) Snapshots(ctx context.Context) ([]protocol.Snapshot, error) {
	all := []protocol.Snapshot{}
	for after := uint64(0); ; {
		page, err := query[protocol.SnapshotPage](ctx, c, protocol.OpSnapshotList, protocol.SnapshotListRequest{After: after})
		if err != nil {
			return nil, err
		}
		if all, after = append(all, page.Snapshots...), page.Next; after == 0 {
			return all, nil
		}
	}
}

// DropSnapshot deletes the snapshot or restore point with that name or id.
func (c *Client) DropSnapshot(ctx context.Context, snapshot string) (protocol.Snapshot, error) {
	return command[protocol.Snapshot](ctx, c, protocol.OpSnapshotDrop, protocol.DropSnapshotRequest{Snapshot: snapshot})
}
