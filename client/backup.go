package client

import (
	"context"
	"errors"
	"io"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
)

// Backup writes a backup of the server, and checks it on the way. After an error, what was written is of no use.
func (c *Client) Backup(ctx context.Context, to io.Writer) (summary protocol.Backup, err error) {
	body, err := c.download(ctx, protocol.RouteBackup)
	if err != nil {
		return summary, err
	}
	defer body.Close()
	reader, err := backup.NewReader(io.TeeReader(body, to))
	if err == nil {
		summary, err = reader.Drain(backup.Discard{})
	}
	failed, serverGaveUp := errors.AsType[backup.Failed](err)
	switch code := protocol.CodeOf(err); {
	case err != nil && ctx.Err() != nil:
		err = ctx.Err()
	case serverGaveUp:
		err = failed.Cause
	case code == protocol.CodeTransferFailed || code == protocol.CodeBackupDamaged:
		err = protocol.Errorf(protocol.CodeTransferFailed, "see that the server is running, and take the backup again", "the backup did not arrive whole")
	}
	return summary, err
}

// Adopt tells a restored server that the original is gone, so that it takes over a box and the box's saved files.
func (c *Client) Adopt(ctx context.Context, box string) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxAdopt, protocol.BoxRequest{Box: box})
}
