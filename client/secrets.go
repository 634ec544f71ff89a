package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// SetSecret stores one of the caller's secrets, in the place of any with that name.
func (c *Client) SetSecret(ctx context.Context, r protocol.SecretRequest) (protocol.Secret, error) {
	return command[protocol.Secret](ctx, c, protocol.OpSecretSet, r)
}

// Secrets lists the caller's secrets, or for an admin or auditor everyone's.
func (c *Client) Secrets(ctx context.Context) ([]protocol.Secret, error) {
	list, err := query[protocol.Secrets](ctx, c, protocol.OpSecretList, protocol.Empty{})
	return list.Secrets, err
}

// RemoveSecret destroys a secret.
func (c *Client) RemoveSecret(ctx context.Context, r protocol.RemoveSecretRequest) (protocol.Secret, error) {
	return command[protocol.Secret](ctx, c, protocol.OpSecretRemove, r)
}
