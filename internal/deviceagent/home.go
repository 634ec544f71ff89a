package deviceagent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
)

// The parts of a home's device folder.
const (
	identityFile = "identity.json"
	settingsFile = "settings.json"
	settingsLock = "settings.lock"
	setupLock    = "setup.lock"
	agentLock    = "agent.lock"
	agentPID     = "agent.pid"
	agentLog     = "agent.log"
	pairingsDir  = "pairings"
	hostedDir    = "hosted"
)

const (
	// lockWait outlasts a look by Running.
	lockWait = 500 * time.Millisecond
	lockPoll = 5 * time.Millisecond
	stopWait = 5 * time.Second
)

// Home is the berth home in which a device keeps all that is its own.
type Home struct{ home.Dir }

func (h Home) path(parts ...string) string {
	return filepath.Join(append([]string{h.Path(home.Device)}, parts...)...)
}

// LogPath is where an agent in the background says what it does.
func (h Home) LogPath() string { return h.path(agentLog) }

func (h Home) lock(ctx context.Context, name string) (unlock func(), _ error) {
	if err := os.MkdirAll(h.path(), 0o700); err != nil {
		return nil, h.Unusable(err)
	}
	lock := flock.New(h.path(name))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, h.Unusable(err)
	}
	return func() { _ = lock.Close() }, nil // it also ends with the process
}

// lockSoon fails with context.DeadlineExceeded if another has the lock.
func (h Home) lockSoon(ctx context.Context, name string) (unlock func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	return h.lock(ctx, name)
}

func (h Home) locked(name string) bool {
	lock := flock.New(h.path(name))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// LockSetup waits until no other command is enrolling this machine or starting its agent.
func (h Home) LockSetup(ctx context.Context) (unlock func(), _ error) { return h.lock(ctx, setupLock) }

// Running reports whether an agent has the home.
func (h Home) Running() bool { return h.locked(agentLock) }

func (h Home) take(ctx context.Context) (release func(), _ error) {
	unlock, err := h.lockSoon(ctx, agentLock)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, protocol.Errorf(protocol.CodeHomeInUse, "leave it running, or end it with `berth device stop`", "a device agent already runs for %s", h.Dir)
	} else if err != nil {
		return nil, err
	}
	// The sync must be able to go on, and free space, also if this cannot be written.
	_ = os.WriteFile(h.path(agentPID), []byte(strconv.Itoa(os.Getpid())), 0o600)
	return func() {
		_ = os.Remove(h.path(agentPID))
		unlock()
	}, nil
}

// Stop ends the agent, if one runs, and waits for that.
func (h Home) Stop(ctx context.Context) (ran bool, _ error) {
	if !h.Running() {
		return false, nil
	}
	stored, _ := os.ReadFile(h.path(agentPID))
	pid, err := strconv.Atoi(string(stored))
	var agent *os.Process
	if err == nil {
		agent, err = os.FindProcess(pid)
	}
	if err == nil && runtime.GOOS == "windows" {
		err = agent.Kill()
	} else if err == nil {
		err = agent.Signal(syscall.SIGTERM)
	}
	if err != nil && !h.Running() {
		return true, nil
	} else if err != nil {
		return true, protocol.Errorf(protocol.CodeDeviceFailed, "try again, or end the process `berth device run` yourself", "the agent could not be told to stop: %v", err)
	}
	// A kill loses nothing, and also ends one that has been suspended.
	defer time.AfterFunc(stopWait, func() { _ = agent.Kill() }).Stop()
	unlock, err := h.lock(ctx, agentLock)
	if err == nil {
		unlock()
	}
	return true, err
}

func (h Home) write(name string, value any) error {
	encoded, err := json.Marshal(value, indented)
	if err == nil {
		err = hostfs.WriteFile(h.path(name), append(encoded, '\n'), 0o600)
	}
	if err != nil {
		return h.Unusable(err)
	}
	return nil
}
