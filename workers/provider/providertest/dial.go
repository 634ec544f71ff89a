package providertest

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/workers/provider"
)

func init() {
	optionalPromises = append(optionalPromises,
		promise{name: "a tunnel is exact and closes by halves", try: tunnelling},
		promise{name: "a tunnel's cut is no end", try: cutTunnels},
		promise{name: "loopback is dialed in both families", try: bothLoopbacks},
	)
}

// listen leaves a program in the box that runs the given Python on each connection c, and returns the way to it.
func (b *box) listen(host string, port uint16, serve string) provider.Dialer {
	if !b.t.provider.Abilities().Ports {
		b.t.Skip("the provider does not offer this")
	}
	dialer, offered := b.Box.(provider.Dialer)
	if !offered {
		b.t.Fatal("the provider declares Ports, and its box is no Dialer")
	}
	if b.run(b.script("command -v python3")).ExitCode != 0 {
		testenv.Missing(b.t, "python3 in the box", "install the package python3")
	}
	b.sh(fmt.Sprintf(`python3 -Sc '
import os, socket, struct
s = socket.create_server((%q, %d), family=socket.AF_INET6 if ":" in %[1]q else socket.AF_INET)
if os.fork(): os._exit(0)
while True:
	c, _ = s.accept()
	%[3]s
	c.close()
'`, host, port, serve))
	return dialer
}

func (t *trial) dial(dialer provider.Dialer, port uint16) provider.Tunnel {
	t.Helper()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel() // which must not end the tunnel
	tunnel, err := dialer.Dial(ctx, port)
	t.must(err)
	context.AfterFunc(t.ctx, func() { _ = tunnel.Close() })
	return tunnel
}

func (t *trial) wantToRead(from io.Reader, want []byte) {
	t.Helper()
	if got, err := io.ReadAll(from); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes (%.20q) and %v, want %d (%.20q)", len(got), got, err, len(want), want)
	}
}

func tunnelling(t *trial) {
	b, sent := t.newBox(), randomBytes(3<<20)
	dialer := b.listen("127.0.0.1", 7001, `c.sendall(c.makefile("rb").read())`)
	_, err := dialer.Dial(t.ctx, 7000)
	t.wantErr("dial a closed port", err, provider.ErrNotListening)
	tunnel := t.dial(dialer, 7001)
	_, err = tunnel.Write(sent)
	t.must(err)
	t.must(tunnel.CloseWrite())
	t.wantToRead(tunnel, sent)

	b.sh("mkfifo heard")
	b.listen("127.0.0.1", 7002, `c.shutdown(socket.SHUT_WR); open("heard", "wb", 0).write(c.makefile("rb").read())`)
	tunnel = t.dial(dialer, 7002)
	t.wantToRead(tunnel, nil)
	_, err = io.WriteString(tunnel, "after its end")
	t.must(err)
	t.must(tunnel.CloseWrite())
	t.must(tunnel.Close())
	b.wantOutput("cat heard", "after its end")
}

func cutTunnels(t *trial) {
	b := t.newBox()
	wantCut := func(by string, tunnel provider.Tunnel) {
		if _, err := io.ReadAll(tunnel); err == nil {
			t.Errorf("a tunnel that was cut by %s came to a clean end", by)
		}
	}
	dialer := b.listen("127.0.0.1", 7001, `c.recv(1); c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))`)
	tunnel := t.dial(dialer, 7001)
	_, err := io.WriteString(tunnel, "x")
	t.must(err)
	wantCut("a reset", tunnel)

	// The program takes the next connection only once it has seen this one go.
	b.listen("127.0.0.1", 7002, `c.sendall(b"x"); c.recv(1)`)
	for range 2 {
		t.must(tunnel.Close())
		tunnel = t.dial(dialer, 7002)
		_, err = tunnel.Read(make([]byte, 1))
		t.must(err)
	}
	t.must(b.Close())
	wantCut("closing its Box", tunnel)
}

func bothLoopbacks(t *trial) {
	b := t.newBox()
	if b.run(b.script("grep -q lo /proc/net/if_inet6")).ExitCode != 0 {
		t.Skip("the box has no IPv6")
	}
	dialer := b.listen("::1", 7001, `c.sendall(b"six")`)
	t.wantToRead(t.dial(dialer, 7001), []byte("six"))
	b.listen("127.0.0.1", 7001, `c.sendall(b"four")`)
	t.wantToRead(t.dial(dialer, 7001), []byte("four"))
}
