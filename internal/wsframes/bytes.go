package wsframes

import (
	"context"
	"io"

	"github.com/coder/websocket"
)

// Bytes makes a plain stream of a socket's binary messages. Closing it waits for no word from the other end.
func Bytes(socket *websocket.Conn) io.ReadWriteCloser {
	open, cut := context.WithCancel(context.Background())
	return byteStream{websocket.NetConn(open, socket, websocket.MessageBinary), socket, cut}
}

type byteStream struct {
	io.ReadWriter
	socket *websocket.Conn
	cut    context.CancelFunc
}

func (s byteStream) Close() error {
	s.cut()
	return s.socket.CloseNow()
}
