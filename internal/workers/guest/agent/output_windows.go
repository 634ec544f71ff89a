package agent

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const pipeCapacity = 64 << 10

var peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")

// pipe joins the guest to a command. It is a named one, as only those can have deadlines at the guest's end.
type pipe struct {
	ours   *os.File
	theirs windows.Handle
}

// The guest's end of a pipe.
const (
	fromCommand = windows.PIPE_ACCESS_INBOUND
	toCommand   = windows.PIPE_ACCESS_OUTBOUND
)

func (p *pipe) open(direction uint32) error {
	name := windows.StringToUTF16Ptr(`\\.\pipe\berth-` + rand.Text())
	ours, err := windows.CreateNamedPipe(name, direction|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, 1, pipeCapacity, pipeCapacity, 0, nil)
	if err != nil {
		return err
	}
	access := uint32(windows.GENERIC_READ | windows.FILE_WRITE_ATTRIBUTES)
	if direction == fromCommand {
		access = windows.GENERIC_WRITE | windows.FILE_READ_ATTRIBUTES
	}
	inherited := windows.SecurityAttributes{Length: uint32(unsafe.Sizeof(windows.SecurityAttributes{})), InheritHandle: 1}
	theirs, err := windows.CreateFile(name, access, 0, &inherited, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		_ = windows.CloseHandle(ours)
		return err
	}
	p.ours, p.theirs = os.NewFile(uintptr(ours), "pipe"), theirs
	return nil
}

func (p *pipe) closeTheirs() {
	if p.ours != nil {
		_ = windows.CloseHandle(p.theirs)
	}
}

// collect lends each piece that it reads to keep. Call finish once the command has exited: it returns when all that the
// command wrote is in, whoever still holds the pipe.
func collect(from *os.File, keep func([]byte)) (finish func()) {
	done := make(chan struct{})
	go func() {
		defer from.Close()
		if err := readAll(from, keep); errors.Is(err, os.ErrDeadlineExceeded) {
			_ = from.SetReadDeadline(time.Time{})
			_ = readAll(io.LimitReader(from, waiting(from)), keep)
		}
		close(done)
		_, _ = io.Copy(io.Discard, from) // or a background child's writes would fail
	}()
	return func() {
		_ = from.SetReadDeadline(time.Unix(1, 0))
		<-done
	}
}

func readAll(from io.Reader, keep func([]byte)) error {
	buffer := make([]byte, pipeCapacity)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			keep(buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}

// waiting returns how much a pipe holds.
func waiting(pipe *os.File) int64 {
	var count uint32
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(handle uintptr) {
			_, _, _ = peekNamedPipe.Call(handle, 0, 0, 0, uintptr(unsafe.Pointer(&count)), 0)
		})
	}
	return int64(count)
}
