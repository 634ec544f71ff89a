package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// Images lists the cached images of the nodes that can be reached.
func (c *Client) Images(ctx context.Context) ([]protocol.Image, error) {
	list, err := query[protocol.Images](ctx, c, protocol.OpImageList, protocol.Empty{})
	return list.Images, err
}

// RemoveImage deletes an image that nothing uses, and returns the copies that went: none, if no node had it.
func (c *Client) RemoveImage(ctx context.Context, r protocol.RemoveImageRequest) ([]protocol.Image, error) {
	list, err := query[protocol.Images](ctx, c, protocol.OpImageRemove, r)
	return list.Images, err
}

// ImagePulls says how far the pulls for the caller's boxes have come.
func (c *Client) ImagePulls(ctx context.Context) ([]protocol.ImagePull, error) {
	list, err := query[protocol.ImagePulls](ctx, c, protocol.OpImagePulls, protocol.Empty{})
	return list.Pulls, err
}
