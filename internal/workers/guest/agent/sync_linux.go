package agent

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	// SyncName is the argv[0] under which this program is the box's end of a folder sync, on its standard input.
	SyncName = "berth-sync"
	// syncGrace is how long that has to clear its staged files away once its tunnel is gone.
	syncGrace = 2 * time.Second
)

var syncEnv = []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0"}

func (a *Agent) serveSync(c *call) {
	if a.self == nil {
		c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: "the guest cannot reach its own program"})
		return
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		c.finish(whyNotStarted(err))
		return
	}
	ours := socketEnd{os.NewFile(uintptr(ends[0]), "sync")}
	p := program{path: "/proc/self/fd/" + strconv.Itoa(int(a.self.Fd())), dir: "/", args: []string{SyncName}, env: syncEnv}
	exited, null := make(chan unix.WaitStatus, 1), a.spawner.null.Fd()
	started, _, err := a.spawner.spawn(p, [3]uintptr{uintptr(ends[1]), null, null}, nil, exited)
	_ = unix.Close(ends[1])
	if err != nil {
		_ = ours.Close()
		c.finish(whyNotStarted(err))
		return
	}
	c.finish(nil)
	relay(c, ours)
	_ = ours.Close()
	select {
	case <-exited:
	case <-time.After(syncGrace):
		started.kill()
	}
}
