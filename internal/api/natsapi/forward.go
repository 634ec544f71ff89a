package natsapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
)

const maxInfo = 16 << 10

// Enter returns a connection to the door for a client of another server, which has seen to TLS.
func (d *Door) Enter() (net.Conn, error) { return d.server.InProcessConn() }

// Introduce passes the door's greeting to such a client, and returns the client's connection for all that follows. NATS
// turns to TLS only after its greeting, so that has to say what this server wants.
func Introduce(ctx context.Context, door io.Reader, client net.Conn, secure *tls.Config) (net.Conn, error) {
	var line []byte
	// The door says no more until the client has spoken.
	for buffer := make([]byte, 1024); !bytes.HasSuffix(line, []byte("\n")); {
		n, err := door.Read(buffer)
		if line = append(line, buffer[:n]...); err != nil || len(line) > maxInfo {
			return nil, errors.Join(errors.New("the door has not greeted"), err)
		}
	}
	var info map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(line, []byte("INFO")), &info); err != nil || info == nil {
		return nil, errors.Join(errors.New("the door's greeting is malformed"), err)
	}
	delete(info, "tls_available")
	info["tls_required"] = fmt.Append(nil, secure != nil)
	encoded, err := json.Marshal(info)
	if err == nil {
		_, err = fmt.Fprintf(client, "INFO %s\r\n", encoded)
	}
	if err != nil || secure == nil {
		return client, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	secured := tls.Server(client, secure)
	return secured, secured.HandshakeContext(ctx)
}
