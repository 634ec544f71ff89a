// Package wsframes carries the frames of an exec's stream over a WebSocket, one to a binary message.
package wsframes

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/coder/websocket"

	"github.com/berthworks/berth/events/protocol"
)

// Conn is one end of a stream. Any goroutine may Send, and one may Receive.
type Conn struct {
	socket *websocket.Conn

	sending sync.Mutex
	buffer  []byte
}

// New takes over a WebSocket. Closing the Conn is what interrupts its calls.
func New(socket *websocket.Conn) *Conn {
	socket.SetReadLimit(2 * protocol.MaxFrameData)
	return &Conn{socket: socket}
}

// Send writes a frame.
func (c *Conn) Send(frame protocol.Frame) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.buffer = frame.Append(c.buffer[:0])
	return c.socket.Write(context.Background(), websocket.MessageBinary, c.buffer)
}

// Receive reads a frame.
func (c *Conn) Receive() (protocol.Frame, error) {
	_, message, err := c.socket.Reader(context.Background())
	if err != nil {
		return protocol.Frame{}, err
	}
	frame, err := protocol.ReadFrame(message)
	if err != nil {
		return frame, err
	}
	if extra, err := io.Copy(io.Discard, message); err != nil {
		return frame, err
	} else if extra > 0 {
		return frame, fmt.Errorf("%w: %d bytes follow it in its message", protocol.ErrBadFrame, extra)
	}
	return frame, nil
}

// Close drops the connection. The frames say all that a closing handshake would.
func (c *Conn) Close() error { return c.socket.CloseNow() }
