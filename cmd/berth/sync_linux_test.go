package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// valve lies between an agent and its server, and can stop their traffic after some bytes.
type valve struct {
	net.Listener
	left   atomic.Int64
	closed chan struct{}
	opened chan struct{}
}

func newValve(t *testing.T, server string) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	v := &valve{Listener: listener, closed: make(chan struct{}), opened: make(chan struct{})}
	v.left.Store(1 << 60)
	t.Cleanup(func() { _ = listener.Close() })
	shut := sync.OnceFunc(func() { close(v.closed) })
	pass := func(to, from net.Conn) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if v.left.Add(int64(-n)) < 0 {
				shut()
				<-v.opened
			}
			if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
				return
			}
		}
	}
	go func() {
		for agent, err := listener.Accept(); err == nil; agent, err = listener.Accept() {
			if upstream, err := net.Dial("tcp", server); err != nil {
				_ = agent.Close()
			} else {
				go pass(agent, upstream)
				go pass(upstream, agent)
			}
		}
	}()
	return v
}

// laptop is another machine's berth, which syncs a folder with the owner's box dev.
type laptop struct {
	t      *testing.T
	owner  *user
	own    *user
	folder string
	valve  *valve
	agent  *exec.Cmd
}

func pairLaptop(t *testing.T, folder string) *laptop {
	l := &laptop{t: t, owner: newUser(t), folder: folder}
	l.own = &user{t: t, ctx: l.owner.ctx, home: t.TempDir()}
	l.owner.must("up", "dev")
	server, token, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(l.owner.must("device", "pair")), "http://"), "/")
	l.valve = newValve(t, server)
	l.own.must("device", "set", "--disk-floor", "1m")
	l.run("--join", "http://"+l.valve.Addr().String()+"/"+token, "--name", "laptop", "--allow-dir", folder)
	l.owner.must("sync", "start", folder, "dev", "--device", "laptop")
	return l
}

func (l *laptop) run(args ...string) {
	agent := l.own.command(append([]string{"device", "run"}, args...)...)
	want.NoError(l.t, agent.Start())
	l.agent = agent
	l.t.Cleanup(func() { _, _ = agent.Process.Kill(), agent.Wait() })
	l.owner.until(func() bool { return strings.Contains(l.owner.must("device", "ls"), "online") })
}

// until asks again and again, for what a device reports and no event tells.
func (u *user) until(holds func() bool) {
	u.t.Helper()
	for ask := time.Tick(10 * time.Millisecond); !holds(); <-ask {
		want.NoError(u.t, u.ctx.Err())
	}
}

func (u *user) pairing() protocol.Pairing {
	return decode[[]protocol.Pairing](u.t, u.must("sync", "status", "dev", "--json"))[0]
}

func (l *laptop) sh(script string) string {
	return l.owner.must("exec", "dev", "--", "sh", "-c", script)
}

const digestScript = `find . -type f ! -path './.berth*' | sort | xargs sha256sum`

func (l *laptop) digests() (onDevice, inBox string) {
	local := exec.Command("sh", "-c", digestScript)
	local.Dir, local.Env = l.folder, append(os.Environ(), "LC_ALL=C")
	return outcomeOf(local).stdout, l.sh(digestScript)
}

func (l *laptop) replaceOnDevice() {
	for i := range 8 {
		content := make([]byte, 1<<20)
		_, _ = rand.Read(content)
		want.NoError(l.t, os.WriteFile(filepath.Join(l.folder, fmt.Sprint("up", i)), content, 0o644))
	}
}

func (l *laptop) replaceInBox() {
	l.sh("for i in 0 1 2 3 4 5 6 7; do head -c 1048576 /dev/urandom > down$i; done")
}

// interruptTransfer has each side replace its files, and calls fault when a part of them has travelled.
func (l *laptop) interruptTransfer(after int64, fault, mend func()) {
	t := l.t
	l.replaceOnDevice()
	l.replaceInBox()
	l.owner.must("sync", "flush", "dev")
	l.owner.must("sync", "pause", "dev")
	l.replaceOnDevice()
	l.replaceInBox()
	deviceHad, boxHad := l.digests()
	var newest string
	for writer, had := range map[string]string{"./up": deviceHad, "./down": boxHad} {
		for line := range strings.Lines(had) {
			if strings.Contains(line, writer) {
				newest += line
			}
		}
	}
	l.valve.left.Store(after)
	l.owner.must("sync", "resume", "dev")
	<-l.valve.closed
	fault()
	onDevice, inBox := l.digests()
	want.Equal(t, strings.Count(onDevice+inBox, "\n"), 32)
	for line := range strings.Lines(onDevice + inBox) {
		want.Contains(t, deviceHad+boxHad, line)
	}
	mend()
	l.owner.until(func() bool { return l.owner.try("sync", "flush", "dev").status == 0 })
	onDevice, inBox = l.digests()
	want.Equal(t, onDevice, inBox)
	for line := range strings.Lines(newest) {
		want.Contains(t, onDevice, line)
	}
	entries, _ := os.ReadDir(l.folder)
	state := l.owner.pairing()
	want.Equal(t, []any{strings.Count(newest, "\n"), len(entries), l.sh("ls -A | wc -l"), state.Conflicts, state.Problems}, []any{16, 16, "16\n", 0, []string(nil)})
}

func (v *valve) open() {
	v.left.Store(1 << 60)
	close(v.opened)
}

func TestAKillInMidTransferDamagesNothing(t *testing.T) {
	needBoxes(t)
	for _, after := range []int64{3 << 20, 12 << 20} {
		t.Run(fmt.Sprint("agent/", after), func(t *testing.T) {
			t.Parallel()
			l := pairLaptop(t, t.TempDir())
			l.interruptTransfer(after, func() {
				_, _ = l.agent.Process.Kill(), l.agent.Wait()
				l.valve.open()
				l.owner.until(func() bool { return l.owner.pairing().Status == "offline" })
			}, func() { l.run() })
		})
		t.Run(fmt.Sprint("server/", after), func(t *testing.T) {
			t.Parallel()
			l := pairLaptop(t, t.TempDir())
			l.interruptTransfer(after, func() { want.NoError(t, syscall.Kill(l.owner.serverPID(), syscall.SIGKILL)) }, l.valve.open)
		})
	}
}

func TestADiskThatFillsInMidTransferDamagesNothing(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t, 0) {
		return
	}
	disk := t.TempDir()
	want.NoError(t, syscall.Mount("small", disk, "tmpfs", 0, "size=48m"))
	t.Cleanup(func() { want.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	l, filler := pairLaptop(t, filepath.Join(disk, "folder")), filepath.Join(disk, "filler")
	l.interruptTransfer(3<<20, func() {
		fillDisk(t, filler)
		l.valve.open()
		l.owner.until(func() bool {
			fillDisk(t, filler) // since the sync gives back what it had staged
			return len(l.owner.pairing().HeldBy) > 0
		})
		want.Contains(t, l.owner.must("sync", "resume", "dev"), "low-disk")
	}, func() { want.NoError(t, os.Remove(filler)) })
}

func TestAKilledApplyDoesNotLeaveItsHold(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u, folder, points := newUser(t), t.TempDir(), t.TempDir()
	u.must("up", "dev")
	u.must("device", "set", "--disk-floor", "1m")
	u.must("sync", "start", folder, "dev")
	u.must("run", "--name", "job", "--", "sh", "-c", "echo work > file")
	want.NoError(t, os.WriteFile(filepath.Join(points, "armed"), []byte("apply.held"), 0o600))
	apply := []string{"apply", "job", "--dir", folder, "--checkout"}
	killed := u.command(apply...)
	killed.Env = append(killed.Env, "BERTH_CRASHPOINTS="+points)
	want.Equal(t, outcomeOf(killed).status, -1)
	want.Equal(t, u.pairing().HeldBy, []events.Hold{events.HoldTransfer})

	u.must(apply...)
	want.Equal(t, len(u.pairing().Holds), 1)
	u.must("sync", "flush", "dev")
	want.Equal(t, []any{u.pairing().HeldBy, u.must("exec", "dev", "cat", "file")}, []any{[]events.Hold{}, "work\n"})
	want.Contains(t, u.must("events", "--type", "pairing.released"), "lease_expired")
}

func TestDeliveryKeepsABranchAtTheBoxsCommitsAndTouchesNoOtherWork(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u, folder, points := newUser(t), t.TempDir(), t.TempDir()
	u.env = append(u.env, "BERTH_CRASHPOINTS="+points)
	const git = `git() { command git -c user.name=a -c user.email=a@example.org -c commit.gpgsign=false "$@"; }; `
	here := func(script string) string {
		command := exec.Command("sh", "-ec", git+script)
		command.Dir = folder
		return outcomeOf(command).stdout
	}
	first := here("git init -q; echo one > file; git add .; git commit -qm one; git rev-parse HEAD")
	u.must(append([]string{"up", "dev", "--copy", folder}, toolFlags(t, "git")...)...)
	u.must("device", "set", "--disk-floor", "1m")
	u.must("sync", "start", folder, "dev", "--deliver", "auto")
	commit := func(flags string) string {
		return u.must("exec", "dev", "--", "sh", "-ec", git+"echo more >> file; git commit -qam more "+flags+"; touch loose; git rev-parse HEAD")
	}
	// The agent is killed when it has just moved the branch, and the next has to know that for its own work.
	want.NoError(t, os.WriteFile(filepath.Join(points, "armed"), []byte("delivery.moved"), 0o600))
	for i, flags := range []string{"", "", "--amend"} {
		head := commit(flags)
		if i == 0 {
			u.until(func() bool { return !decode[[]protocol.Device](t, u.must("device", "ls", "--json"))[0].Online })
			_, err := os.Stat(filepath.Join(points, "crashed"))
			want.NoError(t, err)
			u.must("sync", "resume", "dev")
		}
		u.until(func() bool { return strings.Contains(u.pairing().Delivered, head[:12]) })
		want.Equal(t, here("git rev-parse berth-sync/dev HEAD"), head+first)
	}
	u.must("apply", "dev")
	own := here("git update-ref refs/heads/berth-sync/dev $(git commit-tree -p berth-sync/dev -m mine HEAD^{tree}); git rev-parse berth-sync/dev")
	commit("")
	u.until(func() bool { return strings.Contains(u.pairing().Delivered, "moved by someone else") })
	want.Equal(t, here("git rev-parse berth-sync/dev"), own)
	want.Contains(t, u.must("events", "--type", "pairing.held"), "hold=transfer")
}

const digestServer = `import hashlib, os, socket, sys
listeners = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
if os.fork(): sys.exit()
os.close(1); os.close(2)
while True:
    with listeners[0].accept()[0] as c: c.sendall(hashlib.sha256(c.makefile("rb").read()).digest())`

func TestPortsAreMirroredToLocalhost(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		testenv.Missing(t, "python3 in the box", "install the package python3")
	}
	// These lie below the ports that the system hands out, so no other test takes one meanwhile.
	var ports []string
	var taken net.Listener
	for port := 20000 + os.Getpid()%10000; len(ports) < 2; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			if ports = append(ports, fmt.Sprint(port)); taken != nil {
				want.NoError(t, taken.Close())
			}
			taken = listener
		}
	}
	defer taken.Close()
	u, address := newUser(t), "127.0.0.1:"+ports[0]
	u.must("up", "dev")
	u.must("exec", "dev", "--", "python3", "-c", digestServer, ports[0], ports[1])
	u.must("device", "set", "--disk-floor", "1m")
	device := decode[protocol.Pairing](t, u.must("sync", "start", t.TempDir(), "dev", "--json")).Device
	command := func(args ...string) string { return u.must(append([]string{"device", "command", device}, args...)...) }
	// It binds, so that it never talks to a port that is not this test's.
	wantFree := func() {
		t.Helper()
		listener, err := net.Listen("tcp", address)
		want.NoError(t, err)
		want.NoError(t, listener.Close())
	}
	wantMirrored := func() {
		t.Helper()
		conn, err := net.Dial("tcp", address)
		want.NoError(t, err)
		defer conn.Close()
		sent := bytes.Repeat([]byte(rand.Text()), 200_000)
		_, err = conn.Write(sent)
		want.NoError(t, err)
		want.NoError(t, conn.(*net.TCPConn).CloseWrite())
		got, err := io.ReadAll(conn)
		digest := sha256.Sum256(sent)
		want.Equal(t, []any{got, err}, []any{digest[:], nil})
	}
	wantFree()
	want.Equal(t, command("mirror-on"), "dev: mirroring localhost:"+ports[0]+", not "+ports[1]+" (the port is in use on the device)\n")
	wantMirrored()
	command("sync-pause")
	u.must("pause", "dev")
	wantMirrored()

	command("mirror-ignore", "--box", "dev", "--port", ports[0])
	wantFree()
	u.must("device", "stop")
	u.must("server", "stop")
	u.must("sync", "resume", "dev")
	want.Contains(t, command("mirror-on"), "not "+ports[0]+" (it is ignored)")
	want.Contains(t, command("mirror-unignore", "--box", "dev", "--port", ports[0]), "localhost:"+ports[0])
	wantMirrored()
	command("mirror-off")
	wantFree()
}

func TestARebuildOutlivesItsAgent(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	dir := t.TempDir()
	l := pairLaptop(t, t.TempDir())
	reply := func(name string) protocol.DeviceReply {
		return decode[protocol.DeviceReply](t, l.owner.try("device", "command", "laptop", name, "--json").stdout)
	}
	l.own.must("device", "set", "--dev-dir", dir, "--dev-restart", "pwd; exit 3", "--dev-rebuild", "seq 100; cat gate; exit 7")
	want.Equal(t, reply("dev-restart").Refused, true)
	l.own.must("device", "set", "--dev-commands")
	want.Equal(t, reply("dev-restart"), protocol.DeviceReply{Message: "the restart ended with exit status 3", Output: dir + "\n"})
	want.Contains(t, reply("dev-rebuild-log").Message, "no rebuild has been run")

	gate := filepath.Join(dir, "gate")
	want.NoError(t, syscall.Mkfifo(gate, 0o600))
	want.Equal(t, reply("dev-rebuild").OK, true)
	opened, err := os.OpenFile(gate, os.O_WRONLY, 0)
	want.NoError(t, err)
	defer opened.Close()
	l.own.must("device", "stop")
	l.owner.until(func() bool { return l.owner.pairing().Status == "offline" })
	l.owner.refused(protocol.CodeDeviceUnreachable, "device", "command", "laptop", "dev-restart")
	l.run()
	want.Equal(t, reply("dev-rebuild"), protocol.DeviceReply{Message: "a rebuild is under way already"})
	running := reply("dev-rebuild-log")
	want.Contains(t, running.Message, "the rebuild is running; it has been silent for")
	want.Equal(t, []any{strings.Count(running.Output, "\n"), running.Output[:3]}, []any{80, "21\n"})
	want.NoError(t, opened.Close())
	l.owner.until(func() bool { return strings.Contains(reply("dev-rebuild-log").Message, "ended with exit status 7") })
}

func TestARestartOutlivesItsServerWhoseCallerIsTold(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	l, dir := pairLaptop(t, t.TempDir()), t.TempDir()
	l.own.must("device", "set", "--dev-commands", "--dev-dir", dir, "--dev-restart", "cat gate; echo whole > done")
	for _, name := range []string{"gate", "done"} {
		want.NoError(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
	}
	told := make(chan outcome)
	go func() { told <- l.owner.try("device", "command", "laptop", "dev-restart") }()
	gate, err := os.OpenFile(filepath.Join(dir, "gate"), os.O_WRONLY, 0)
	want.NoError(t, err)
	want.NoError(t, syscall.Kill(l.owner.serverPID(), syscall.SIGKILL))
	want.Contains(t, (<-told).stderr, "the connection to the device broke")
	want.NoError(t, gate.Close())
	done, err := os.ReadFile(filepath.Join(dir, "done"))
	want.Equal(t, []any{string(done), err}, []any{"whole\n", nil})

	l.own.refused(protocol.CodeHomeInUse, "device", "run", "--join", strings.TrimSpace(l.owner.must("device", "pair")))
	l.owner.must("sync", "flush", "dev")
	want.NoError(t, l.agent.Process.Signal(syscall.SIGSTOP))
	want.Contains(t, l.own.must("device", "stop"), "has stopped")
}
