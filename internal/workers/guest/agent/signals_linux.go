package agent

import (
	"fmt"
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// sigaction is the kernel's struct, which is the same on amd64 and arm64.
type sigaction struct{ handler, flags, restorer, mask uint64 }

const (
	sigDefault = 0
	sigIgnore  = 1
	sigsetSize = 8
	// The C library keeps these for itself, so the runtime leaves them alone.
	firstLibcSignal, lastLibcSignal = 32, 34
)

// ignoreSignals makes the guest deaf to the box, and leaves commands with default dispositions all the same.
//
// The kernel shields PID 1 only from signals that it has no handler for, and the runtime's handler takes a queued
// SIGSEGV or SIGABRT for a crash. So those are ignored behind the runtime's back: believing that it handles them, it
// resets them in each child. Those that it does not handle, and so would not reset, are left to the kernel's shield.
func ignoreSignals() error {
	for _, inherited := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(inherited) {
			// As under nohup. The runtime takes these over only when asked.
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
	for sig := unix.Signal(1); sig <= wire.MaxSignal; sig++ {
		action := sigaction{handler: sigIgnore}
		switch {
		case sig == unix.SIGKILL, sig == unix.SIGSTOP, sig == unix.SIGURG, sig == unix.SIGCHLD:
			continue
		case sig == unix.SIGCONT, sig == unix.SIGTSTP, sig == unix.SIGTTIN, sig == unix.SIGTTOU,
			sig >= firstLibcSignal && sig <= lastLibcSignal:
			action.handler = sigDefault
		}
		if err := setAction(sig, &action); err != nil {
			return err
		}
	}
	return nil
}

func setAction(sig unix.Signal, action *sigaction) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), 0, sigsetSize, 0, 0)
	if errno != 0 {
		return fmt.Errorf("set the action of signal %d: %w", sig, errno)
	}
	return nil
}
