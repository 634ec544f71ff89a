package agent

import (
	"bufio"
	"crypto/subtle"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	workspace = "/workspace"
	// acceptRetry is the wait for descriptors or memory to come free.
	acceptRetry = 20 * time.Millisecond
)

// connection is one from the host.
type connection = os.File

// Config says how commands are to run.
type Config struct {
	Boot string
	// Env has the variables of the box's image, which all others override.
	Env []string
	// Confine is called once, on the thread from which all commands start, so that they inherit what it gives up.
	Confine func() error
	// Cgroup, if not nil, is the version 2 cgroup that commands start in.
	Cgroup *os.File
	// MemoryEvents, if not nil, is the cgroup file that counts the commands' out-of-memory kills.
	MemoryEvents *os.File
	// ProcessLimit, if not 0, becomes the commands' RLIMIT_NPROC.
	ProcessLimit uint64
	Network      *Network
	// Self, if not nil, is this program, in a form that the box cannot change.
	Self *os.File
	// Hosted says that somebody else built the sandbox. The guest then cannot make namespaces, and is not alone in it.
	Hosted bool
	// Key, if set, must open each connection.
	Key string
}

// Agent serves one box.
type Agent struct {
	boot    string
	spawner *spawner
	execs   execTable
	memory  memoryTrimmer
	watches watchCount
	network *Network
	self    *os.File
	handed  atomic.Pointer[os.File] // the listener of wire.CallServeOn
}

// New takes over the process's signals and children.
func New(cfg Config) (*Agent, error) {
	if err := ignoreSignals(); err != nil {
		return nil, err
	}
	s, err := newSpawner(cfg)
	if err != nil {
		return nil, err
	}
	return &Agent{boot: cfg.Boot, spawner: s, network: cfg.Network, self: cfg.Self}, nil
}

// Serve answers calls on a listening socket, which must be non-blocking. It returns only if that fails for good.
func (a *Agent) Serve(listener *os.File) error { return acceptAll(listener, a.serve) }

func acceptAll(listener *os.File, serve func(*os.File)) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		for {
			conn, _, err := unix.Accept4(int(fd), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
			switch {
			case err == nil:
				go serve(os.NewFile(uintptr(conn), "call"))
			case errors.Is(err, unix.EAGAIN):
				return false
			default:
				time.Sleep(acceptRetry)
			}
		}
	})
}

func (a *Agent) serve(conn *os.File) {
	defer conn.Close()
	c := &call{conn: conn, in: bufio.NewReaderSize(conn, 512)}
	defer func() {
		// A box whose ports are polled would never count as quiet.
		if c.Call != wire.CallListening {
			a.memory.trimSoon()
		}
	}()
	if hasKey(c.in, a.spawner.cfg.Key) {
		a.answer(c)
	}
}

// answerOwn takes the calls that differ from one system to the next.
func (a *Agent) answerOwn(c *call) {
	switch c.Call {
	case wire.CallHello:
		c.reply(wire.Reply{Hello: &wire.Hello{Version: wire.Version, Boot: a.boot, Paused: a.spawner.isPaused()}})
	case wire.CallPause:
		if a.spawner.cfg.Hosted {
			c.finish(badRequest("that would stop the way into the box too"))
			return
		}
		a.spawner.pause()
		c.finish(nil)
	case wire.CallResume:
		a.spawner.resume()
		c.finish(nil)
	case wire.CallStartProcess:
		c.finish(a.start(c.Exec, c.Command))
	case wire.CallProcesses:
		a.execs.serveProcesses(c)
	case wire.CallFollow:
		a.withExec(c, (*exec).serveFollow)
	case wire.CallSteer:
		a.withExec(c, (*exec).serveSteer)
	case wire.CallStat:
		serveStat(c)
	case wire.CallReadFile:
		serveReadFile(c)
	case wire.CallReadTree:
		serveReadTree(c)
	case wire.CallWriteFile:
		serveWriteFile(c)
	case wire.CallWriteTree:
		serveWriteTree(c)
	case wire.CallDescribe, wire.CallList, wire.CallMakeFolder, wire.CallMove, wire.CallDelete, wire.CallFetch, wire.CallStore, wire.CallWatch:
		a.serveFiles(c)
	case wire.CallNetwork:
		a.serveNetwork(c)
	case wire.CallServeOn:
		a.serveOn(c)
	case wire.CallDial:
		serveDial(c)
	case wire.CallListening:
		serveListening(c)
	case wire.CallSync:
		a.serveSync(c)
	default:
		c.finish(&wire.Fault{Kind: wire.FaultTooNew})
	}
}

func hasKey(in io.Reader, key string) bool {
	given := make([]byte, len(key))
	_, err := io.ReadFull(in, given)
	return err == nil && subtle.ConstantTimeCompare(given, []byte(key)) == 1
}

// inBox makes a path absolute. It is not cleaned, since ".." after a link is for the kernel to resolve.
func inBox(path, from string) string {
	switch {
	case path == "":
		return from
	case path[0] == '/':
		return path
	}
	return from + "/" + path
}

// Listen opens a Unix socket for Serve.
func Listen(address string, backlog int) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: address}), unix.Listen(fd, backlog)); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "listener"), nil
}
