package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// Expose opens a port of a box to visitors. For a private one it returns a new token, which is never given again.
func (c *Client) Expose(ctx context.Context, r protocol.ExposeRequest) (protocol.Exposure, error) {
	return command[protocol.Exposure](ctx, c, protocol.OpPortExpose, r)
}

// Ports lists the exposed ports of a box.
func (c *Client) Ports(ctx context.Context, box string) ([]protocol.Port, error) {
	list, err := query[protocol.Ports](ctx, c, protocol.OpPortList, protocol.BoxRequest{Box: box})
	return list.Ports, err
}

// ClosePort ends a port's tokens and cuts its connections, if it is exposed. It returns the ports that stay exposed.
func (c *Client) ClosePort(ctx context.Context, r protocol.ClosePortRequest) ([]protocol.Port, error) {
	list, err := command[protocol.Ports](ctx, c, protocol.OpPortClose, r)
	return list.Ports, err
}
