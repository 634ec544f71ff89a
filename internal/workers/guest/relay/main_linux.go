//go:build amd64 || arm64

package relay

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	// guestStart is how long a guest may take to open its socket.
	guestStart = 30 * time.Second
	redial     = 2 * time.Millisecond
)

func mainIfAsked() {
	run := server.run
	if len(os.Args) == 4 && os.Args[1] == handOverFlag {
		run = func(s server) error { return s.handOver(os.Args[3]) }
	} else if len(os.Args) != 3 || os.Args[1] != flag {
		return
	}
	// An init is tied to the main thread, which makes each of its waits slower.
	ended := make(chan error)
	go func() { ended <- run(server{address: os.Args[2], key: os.Getenv(hosted.KeyVariable)}) }()
	if err := <-ended; err != nil {
		fmt.Fprintln(os.Stderr, "berth-relay:", err)
		unix.Exit(1)
	}
	unix.Exit(0)
}

type server struct{ address, key string }

func (s server) run() error {
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	if err := hosted.Shield(); err != nil {
		return err
	}
	runtime.GOMAXPROCS(1) // it only copies, and waking a second thread costs more than that
	if err := s.awaitGuest(); err != nil {
		return err
	}
	config := settings()
	config.StreamCloseTimeout = 0 // which would take what the host has not read yet away from it
	session, err := yamux.Server(newBatcher(struct {
		io.ReadCloser
		io.Writer
	}{polled(unix.Stdin), polled(unix.Stdout)}), config)
	for err == nil {
		var host net.Conn
		if host, err = session.Accept(); err == nil {
			go s.serve(newStream(host))
		}
	}
	return nil
}

// polled spares a thread that blocks, which the runtime would keep waking to look after.
func polled(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // or else it blocks
	return os.NewFile(uintptr(fd), "pipe")
}

func (s server) awaitGuest() error {
	for end := time.Now().Add(guestStart); ; time.Sleep(redial) {
		conn, err := s.dial(context.Background())
		if err == nil {
			return conn.Close()
		} else if time.Now().After(end) {
			return err
		}
	}
}

func (s server) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.address)
	if err == nil {
		_, _ = io.WriteString(conn, s.key) // the next use fails too
	}
	return conn, err
}

func (s server) serve(host stream) {
	defer host.Close()
	var purpose [1]byte
	if _, err := io.ReadFull(host, purpose[:]); err != nil {
		return
	}
	switch purpose[0] {
	case forCall:
		s.serveCall(host)
	case forPackets:
		servePackets(client.New(s.dial), host)
	case forAccept:
		serveAccept(client.New(s.dial), host)
	}
}

func (s server) serveCall(host stream) {
	guest, err := s.dial(context.Background())
	if err != nil {
		return
	}
	go func() {
		_ = wire.Pump(host, guest)
		_ = host.Conn.Close() // for writing
	}()
	// A guest that refuses hangs up early, and the host reads why only once it has sent all.
	_ = wire.Pump(guest, host)
	_, _ = io.Copy(io.Discard, host)
	_ = guest.Close()
}
