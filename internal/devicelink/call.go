package devicelink

import (
	"context"

	"github.com/berthworks/berth/internal/mux"
)

const (
	// Subprotocol names this version of the protocol in the WebSocket's handshake.
	Subprotocol = "berth.device.v1"
	// MaxStreams is how many streams each end serves at once.
	MaxStreams = 256
)

// Open starts a stream of the device's, and waits for the server to take it.
func (call Call) Open(ctx context.Context, l *mux.Link) (*mux.Stream, error) {
	stream, err := l.Open(ctx)
	if err != nil {
		return nil, err
	}
	var answer Answer
	if err = stream.Send(call); err == nil {
		err = stream.Receive(&answer, mux.Small)
	}
	if err == nil && answer.Error != nil {
		err = answer.Error
	}
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return stream, nil
}
