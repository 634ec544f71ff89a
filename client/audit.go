package client

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// AuditKey returns the public key that signs the server's checkpoints and exports.
func (c *Client) AuditKey(ctx context.Context) (protocol.AuditKey, error) {
	return query[protocol.AuditKey](ctx, c, protocol.OpAuditKey, protocol.Empty{})
}

// Checkpoint returns the server's signed word on all its events so far. It does not check the signature or the proof.
func (c *Client) Checkpoint(ctx context.Context, r protocol.CheckpointRequest) (protocol.Checkpoint, error) {
	return query[protocol.Checkpoint](ctx, c, protocol.OpAuditCheckpoint, r)
}

// Export opens an export: events with their proofs, as JSON Lines. The reader returns io.EOF only after the whole of it.
func (c *Client) Export(ctx context.Context, r protocol.ExportRequest) (io.ReadCloser, error) {
	query := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			query.Set(name, value)
		}
	}
	set("box", r.Box, r.Box != "")
	set("since", r.Since.UTC().Format(time.RFC3339Nano), !r.Since.IsZero())
	set("until", r.Until.UTC().Format(time.RFC3339Nano), !r.Until.IsZero())
	set("sealed", "true", r.Sealed)
	set("extends", strconv.FormatUint(r.Extends, 10), r.Extends != 0)
	content, err := c.download(ctx, protocol.RouteAudit+"?"+query.Encode())
	if err != nil {
		return nil, err
	}
	return export{content}, nil
}

type export struct{ io.ReadCloser }

func (e export) Read(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p)
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		failure.Remedy = "export again; if it stops at the same place, see server.log in the server's home, and `berth doctor`"
	}
	return n, err
}
