package agent

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
)

// pipeCapacity is the kernel's default, and so the most that one read usually gets.
const pipeCapacity = 64 << 10

// readBuffers are borrowed only while there is something to read, so a quiet command holds none.
var readBuffers = sync.Pool{New: func() any { return new([pipeCapacity]byte) }}

// pipe joins the guest, whose end does not block, to a command, whose end does.
type pipe struct {
	ours   *os.File
	theirs int
}

// The guest's end of a pipe.
const (
	fromCommand = 0
	toCommand   = 1
)

func (p *pipe) open(ours int) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	err := unix.SetNonblock(ends[ours], true)
	p.ours, p.theirs = os.NewFile(uintptr(ends[ours]), "pipe"), ends[1-ours]
	return err
}

func (p *pipe) closeTheirs() {
	if p.ours != nil {
		_ = unix.Close(p.theirs)
	}
}

// collectOutputs reads both pipes, and lends each piece to pass. Call finish once the command has exited: it
// returns when all that the command wrote is in, whoever still holds the pipes.
func collectOutputs(stdout, stderr *output, outPipe, errPipe *os.File, pass func(protocol.FrameKind, []byte)) (finish func()) {
	var collecting sync.WaitGroup
	start := func(o *output, from *os.File, kind protocol.FrameKind) {
		collecting.Add(1)
		go func() {
			defer from.Close()
			raw, _ := from.SyscallConn()
			heldOpen := collect(from, raw, func(data []byte) {
				o.add(data)
				pass(kind, data)
			})
			collecting.Done()
			// A background child would die of SIGPIPE if nobody read on.
			for heldOpen {
				n, _ := readPipe(raw, pipeCapacity, func([]byte) {})
				heldOpen = n > 0
			}
		}()
	}
	start(stdout, outPipe, protocol.FrameStdout)
	start(stderr, errPipe, protocol.FrameStderr)
	return func() {
		past := time.Unix(1, 0)
		_, _ = outPipe.SetReadDeadline(past), errPipe.SetReadDeadline(past)
		collecting.Wait()
	}
}

// collect reads until the pipe's end, or else until its deadline and then as much as it holds at that moment.
func collect(from *os.File, raw syscall.RawConn, keep func([]byte)) (heldOpen bool) {
	for {
		n, err := readPipe(raw, pipeCapacity, keep)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if n <= 0 {
			return false
		}
	}
	_ = from.SetReadDeadline(time.Time{})
	_ = raw.Control(func(fd uintptr) {
		left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		for left > 0 {
			n, _ := readNow(fd, min(left, pipeCapacity), keep)
			if n <= 0 {
				return
			}
			left -= n
		}
	})
	return true
}

func readPipe(raw syscall.RawConn, limit int, keep func([]byte)) (n int, err error) {
	err = raw.Read(func(fd uintptr) bool {
		var readErr error
		n, readErr = readNow(fd, limit, keep)
		return !errors.Is(readErr, unix.EAGAIN)
	})
	return n, err
}

func readNow(fd uintptr, limit int, keep func([]byte)) (int, error) {
	buffer := readBuffers.Get().(*[pipeCapacity]byte)
	defer readBuffers.Put(buffer)
	n, err := unix.Read(int(fd), buffer[:limit])
	if n > 0 {
		keep(buffer[:n])
	}
	return n, err
}
