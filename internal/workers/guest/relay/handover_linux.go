//go:build amd64 || arm64

package relay

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/agent"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
)

// handOverLimit is how long a guest may take to accept a socket.
const handOverLimit = 5 * time.Second

func (s server) handOver(path string) error {
	var folder unix.Stat_t
	if err := unix.Stat(filepath.Dir(path), &folder); err != nil {
		return err
	}
	listener, err := agent.Listen(path, hosted.Backlog)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := cmp.Or(os.Chmod(path, 0o600), os.Chown(path, int(folder.Uid), -1)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverLimit)
	defer cancel()
	return client.New(s.dial).ServeOn(ctx, listener)
}
