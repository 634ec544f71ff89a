package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/berthworks/berth/events/protocol"
)

// FileWatch tells of the changes in a folder of a box.
type FileWatch struct {
	body  io.Closer
	lines *json.Decoder
}

// WatchFiles returns once no later change can be missed. The watch ends with ctx, and is not taken up again after a failure.
func (c *Client) WatchFiles(ctx context.Context, r protocol.WatchRequest) (*FileWatch, error) {
	body, err := c.download(ctx, fmt.Sprintf("%s%s&recursive=%t&describe=%t", protocol.RouteFileWatch, queryOf(r.PathRequest), r.Recursive, r.Describe))
	if err != nil {
		return nil, err
	}
	return &FileWatch{body, json.NewDecoder(body)}, nil
}

// Next waits for a change. It fails with protocol.CodeLimitReached rather than leave one out, and with
// protocol.CodeFileNotFound once the folder has gone.
func (w *FileWatch) Next() (protocol.FileChange, error) {
	for {
		var line protocol.WatchLine
		switch err := w.lines.Decode(&line); {
		case err != nil:
			return protocol.FileChange{}, protocol.Errorf(protocol.CodeTransferFailed, "watch the folder again, and list it to catch up", "the watch was cut off")
		case line.Error != nil:
			return protocol.FileChange{}, line.Error
		case line.Change != nil:
			return *line.Change, nil
		}
	}
}

// Close ends the watch.
func (w *FileWatch) Close() error { return w.body.Close() }
