package deviceagent

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/berthworks/berth/client"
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
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	unlock, err := h.lock(ctx, agentLock)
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

// Identity is what a device has from its enrolment.
type Identity struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Key  string `json:"key"`
	// URL is empty for the server of the same home.
	URL    string `json:"url,omitzero"`
	CAFile string `json:"caFile,omitzero"`
	Joined string `json:"joined"` // the hash of the join token
}

// Identity returns one without an ID if the machine has not been enrolled.
func (h Home) Identity() (identity Identity, _ error) {
	stored, err := os.ReadFile(h.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return identity, nil
	} else if err == nil {
		err = json.Unmarshal(stored, &identity)
	}
	if err != nil {
		return Identity{}, protocol.Errorf(protocol.CodeHomeUnusable, "delete it, and enrol the machine again", "%s cannot be read: %v", h.path(identityFile), err)
	}
	return identity, nil
}

func (h Home) connect(identity Identity, token string) (*client.Client, error) {
	if identity.URL == "" {
		return client.New(client.Options{Home: string(h.Dir), Token: token})
	}
	return client.New(client.Options{URL: identity.URL, Token: token, CAFile: identity.CAFile})
}

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// SplitJoinURL returns the server's URL and the join token.
func SplitJoinURL(joinURL string) (server, token string, _ error) {
	server, token, _ = strings.Cut(strings.TrimSpace(joinURL), "#")
	if server == "" || token == "" {
		return "", "", protocol.Errorf(protocol.CodeInvalidRequest, "give all that `berth device pair` printed, in quotes", "a join URL is a server's URL, a # and a token")
	}
	return strings.TrimRight(server, "/"), token, nil
}

// Enrol makes the machine a device of a server, or with no URL of the home's own. A token that it has used before changes nothing.
func (h Home) Enrol(ctx context.Context, server, token, name string) (Identity, error) {
	if earlier, _ := h.Identity(); earlier.Joined == hashOf(token) {
		return earlier, nil
	} else if earlier.ID != "" && (h.Running() || !h.Revoked(ctx, earlier)) {
		return Identity{}, protocol.Errorf(protocol.CodeHomeInUse, "leave --join out, use another BERTH_HOME, or first revoke that device or delete "+h.path(identityFile),
			"%s is already the home of device %s; the join URL has not been used", h.Dir, earlier.Name)
	}
	if err := os.MkdirAll(h.path(), 0o700); err != nil {
		return Identity{}, h.Unusable(err)
	}
	identity := Identity{Name: name, Key: "berthdevice_" + strings.ToLower(rand.Text()), URL: server, Joined: hashOf(token)}
	if roots := os.Getenv("BERTH_CA"); roots != "" {
		identity.CAFile, _ = filepath.Abs(roots) // or else the variable is read at each start
	}
	c, err := h.connect(identity, token)
	if err != nil {
		return Identity{}, err
	}
	defer c.Close()
	enrolled, err := c.EnrolDevice(ctx, protocol.EnrolRequest{Name: name, Fingerprint: hashOf(identity.Key), Platform: runtime.GOOS + "/" + runtime.GOARCH})
	if err != nil {
		return Identity{}, err
	}
	identity.ID = enrolled.ID
	return identity, h.write(identityFile, identity)
}

// Revoked reports whether the device's server says that it does not know its key.
func (h Home) Revoked(ctx context.Context, identity Identity) bool {
	c, err := h.connect(identity, identity.Key)
	if err != nil {
		return false
	}
	defer c.Close()
	conn, err := c.LinkDevice(ctx)
	if err == nil {
		_ = conn.Close()
	}
	return protocol.CodeOf(err) == protocol.CodeUnauthenticated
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
