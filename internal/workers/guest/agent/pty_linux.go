package agent

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// maxLastOutput bounds what is read after a command's end, when a background child may go on writing. A terminal holds less.
const maxLastOutput = 256 << 10

// pty is a pseudo-terminal. The guest keeps the command's end open too, so that it lasts through a restart.
type pty struct {
	ours     *os.File
	raw      syscall.RawConn
	theirs   int
	settings *unix.Termios
}

func openPTY() (*pty, error) {
	ours, err := unix.Open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.IoctlSetPointerInt(ours, unix.TIOCSPTLCK, 0)
	theirs, peerErr := openPeer(ours)
	if peerErr != nil {
		_ = unix.Close(ours)
		return nil, errors.Join(err, peerErr)
	}
	p := &pty{ours: os.NewFile(uintptr(ours), "terminal"), theirs: theirs}
	if p.settings, err = unix.IoctlGetTermios(p.theirs, unix.TCGETS); err == nil {
		p.settings.Iflag |= unix.IUTF8 // so that erasing takes a whole character
		p.reset()
		p.raw, err = p.ours.SyscallConn()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// openPeer goes by the name only where it must, as under gVisor.
func openPeer(ours int) (int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	theirs, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(ours), unix.TIOCGPTPEER, flags)
	if errno == 0 {
		return int(theirs), nil
	} else if errno != unix.ENOTTY {
		return 0, errno
	}
	number, err := unix.IoctlGetUint32(ours, unix.TIOCGPTN)
	if err != nil {
		return 0, err
	}
	return unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
}

func whyNoPTY(err error) *wire.Fault {
	if errors.Is(err, unix.ENOSPC) {
		return notRunnable("the box has reached its limit of terminals")
	}
	return notRunnable("the box cannot open a terminal: " + errnoText(err))
}

// reset undoes what a command has set, and drops the input that it has not read.
func (p *pty) reset() {
	_ = unix.IoctlSetTermios(p.theirs, unix.TCSETS, p.settings)
	_ = unix.IoctlSetInt(p.theirs, unix.TCFLSH, unix.TCIFLUSH)
	_ = unix.IoctlSetInt(p.theirs, unix.TCXONC, unix.TCOON)
	_ = unix.SetNonblock(p.theirs, false)
}

func (p *pty) close() {
	_, _ = p.ours.Close(), unix.Close(p.theirs)
}

// Type implements hub.Program.
func (p *pty) Type(input []byte, wait time.Duration) (int, error) {
	_ = p.ours.SetWriteDeadline(time.Now().Add(wait))
	n, err := p.ours.Write(input)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return n, err
}

// Resize implements hub.Program. The kernel tells the command.
func (p *pty) Resize(size terminal.Size) {
	_ = p.raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Cols), Row: uint16(size.Rows)})
	})
}

// collect passes output on until finish is called, which returns once all that was written before has been.
func (p *pty) collect(keep func([]byte)) (finish func()) {
	_ = p.ours.SetReadDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := 1; n > 0; {
			n, _ = readPipe(p.raw, pipeCapacity, keep)
		}
	}()
	return func() {
		_ = p.ours.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = p.raw.Control(func(fd uintptr) {
			for n, left := 1, maxLastOutput; n > 0 && left > 0; left -= n {
				n, _ = readNow(fd, pipeCapacity, keep)
			}
		})
	}
}
