//go:build amd64 || arm64

package hosted

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/agent"
	"github.com/berthworks/berth/internal/workers/guest/confine"
)

const (
	// Backlog is how many calls may wait on a socket of the guest's.
	Backlog = 1024
	// spareThreads are started early, since the runtime gives up when it cannot have one in a box that is full.
	spareThreads = 8
)

// Serve is the guest. It returns only if it fails, or if another guest has the address.
func Serve(encoded string) error {
	var config Config
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	if err := Shield(); err != nil {
		return err
	}
	// A call that comes before the guest is ready waits in the queue.
	listener, err := agent.Listen(config.Address, Backlog)
	if errors.Is(err, unix.EADDRINUSE) {
		return nil
	} else if err != nil {
		return err
	}
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return err
		}
	}
	unix.Umask(0o022)

	how := agent.Config{
		Boot: cmp.Or(config.Boot, strings.ToLower(rand.Text()[:16])), Hosted: true, Key: os.Getenv(KeyVariable),
		Confine: func() error { return nil },
	}
	how.Self, _ = os.Open("/proc/self/exe") // without it only a sync is refused
	if c := config.Container; c != nil {
		network := confine.SettleIn(c.Hostname, c.User)
		c.makeTmp()
		for _, place := range c.Places {
			_, _ = place.Make() // the host looks whether a new box has them
		}
		marker := agent.Marker()
		how.Confine = func() error { return confine.HostedCommands(marker, c.WritesToHost) }
		how.Network = &agent.Network{Sockets: network.Sockets, Listener: network.Listener}
		how.MemoryEvents = openMemoryEvents()
	}
	a, err := agent.New(how)
	if err != nil {
		return err
	}
	return a.Serve(listener)
}

// Shield readies one of berth's processes for life among the box's own: they cannot read its memory or its environment.
func Shield() error {
	runtime.GOMAXPROCS(2)
	var started sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

func openMemoryEvents() *os.File {
	for _, path := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		if file, err := os.Open(path); err == nil {
			return file
		}
	}
	return nil
}
