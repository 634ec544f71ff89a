//go:build amd64 || arm64

package syncend

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/filesync"
	"github.com/berthworks/berth/internal/workers/guest/agent"
)

func mainIfAsked() {
	if len(os.Args) != 1 || os.Args[0] != agent.SyncName {
		return
	}
	// An init is tied to the main thread, which makes each of its waits slower.
	ended := make(chan error)
	go func() { ended <- filesync.Serve(context.Background(), os.Stdin) }()
	if <-ended != nil {
		unix.Exit(1)
	}
	unix.Exit(0)
}
