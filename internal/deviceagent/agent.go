// Package deviceagent is what runs on a person's own machine: it dials out to a server, syncs folders, mirrors ports,
// hosts boxes and carries out device commands. Its program must be able to become a box's guest.
//
// It keeps no wishes of its own. The server sends all the pairings with their holds at each change and each connection,
// and the agent converges on that, within what its owner's settings allow.
package deviceagent

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/ownparts"
	"github.com/berthworks/berth/internal/reserve"
	"github.com/berthworks/berth/internal/workers"
)

const (
	// steadyAfter is how long a connection must have lasted for its end to count as a new outage.
	steadyAfter = 10 * time.Second
	linkTimeout = 30 * time.Second
	idleAfter   = time.Minute
)

// Config sets up an agent.
type Config struct {
	Home   Home
	Logger *slog.Logger
	// Rebuilder is the command line that calls Rebuild for Home in a process of its own.
	Rebuilder []string
	// Version is the release of berth.
	Version string
	// UntilIdle ends the agent once it has had no pairing for a minute, unless it may host boxes.
	UntilIdle bool
	// Space reads a drive. The default is the system's.
	Space func(dir string) (free, total uint64, err error)
}

// Run serves as the enrolled device until ctx ends, or fails once the device has been revoked.
func Run(ctx context.Context, config Config) error {
	if config.Space == nil {
		config.Space = reserve.Space
	}
	identity, err := config.Home.Identity()
	if err != nil {
		return err
	}
	release, err := config.Home.take(ctx)
	if err != nil {
		return err
	}
	defer release()
	c, err := config.Home.connect(identity, identity.Key)
	if err != nil {
		return err
	}
	defer c.Close()
	boxes := &boxHost{Config: config, fingerprint: hashOf(identity.Key)}
	defer boxes.ifOpen(func(host *workers.Host) { _ = host.Close() }) // it holds nothing that could be lost
	ctx, stop := context.WithCancel(ctx)
	linked, cut := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() { boxes.followSwitch(ctx) })
	watching.Go(func() {
		defer cut()
		defer stop()
		config.awaitUselessness(ctx, identity)
		boxes.ifOpen((*workers.Host).RecordEgress) // which needs the link still
	})
	defer watching.Wait()
	defer stop()

	policy, told := patience(15*time.Second), ""
	if identity.URL == "" {
		policy = patience(time.Second / 2)
	}
	for more := true; more; more = rest(ctx, policy.NextBackOff(), nil) {
		dialing, cancel := context.WithTimeout(ctx, linkTimeout)
		conn, err := ownparts.CallsOf(c).LinkDevice(dialing)
		if cancel(); protocol.CodeOf(err) == protocol.CodeUnauthenticated {
			boxes.sleep(ctx)
			return err
		} else if err == nil {
			began := time.Now()
			config.Logger.Info("connected", "device", identity.Name)
			if err, told = serve(linked, config, boxes, mux.New(conn, true)), ""; time.Since(began) > steadyAfter {
				policy.Reset()
			}
		}
		if ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			config.Logger.Warn("not connected, and trying again", "error", told)
		}
	}
	return nil
}

// awaitUselessness returns when the home has been deleted or enrolled anew, or the agent has been idle for long enough.
func (c Config) awaitUselessness(ctx context.Context, identity Identity) {
	for needed := time.Now(); rest(ctx, lookEvery, nil); {
		if now, err := c.Home.Identity(); err == nil && now.ID != identity.ID {
			c.Logger.Info("stopping, since this home is no longer that device's")
			return
		}
		settings, _ := c.Home.Settings()
		if pairings, _ := os.ReadDir(c.Home.path(pairingsDir)); len(pairings) > 0 || settings.ManageBoxes || !c.UntilIdle {
			needed = time.Now()
		} else if time.Since(needed) > idleAfter {
			c.Logger.Info("stopping, since nothing is paired")
			return
		}
	}
}
