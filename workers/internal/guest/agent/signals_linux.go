package agent

import (
	"fmt"
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/workers/internal/guest/wire"
)

// sigaction is the kernel's struct, which is the same on amd64 and arm64.
type sigaction struct{ handler, flags, restorer, mask uint64 }

const (
	sigIgnore  = 1
	sigsetSize = 8
	// The C library keeps these for itself, so the runtime leaves them alone.
	firstLibcSignal, lastLibcSignal = 32, 34
)

// ignoreSignals makes the guest deaf to the box, and leaves commands with default dispositions all the same.
//
// The kernel shields PID 1 only from signals that it has no handler for, and the runtime's handler takes a queued
// SIGSEGV or SIGABRT for a crash. So those are ignored behind the runtime's back: believing that it handles them, it
// resets them in each child. The rest get the runtime's handler, which does nothing for them and which exec resets.
func ignoreSignals() error {
	for _, inherited := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(inherited) {
			// As under nohup. The runtime takes these over only when asked.
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
	var harmless sigaction
	if err := setAction(unix.SIGURG, nil, &harmless); err != nil {
		return err
	}
	for sig := unix.Signal(1); sig <= wire.MaxSignal; sig++ {
		action := &sigaction{handler: sigIgnore}
		switch {
		case sig == unix.SIGKILL, sig == unix.SIGSTOP, sig == unix.SIGURG, sig == unix.SIGCHLD:
			continue
		case sig == unix.SIGCONT, sig == unix.SIGTSTP, sig == unix.SIGTTIN, sig == unix.SIGTTOU,
			sig >= firstLibcSignal && sig <= lastLibcSignal:
			action = &harmless
		}
		if err := setAction(sig, action, nil); err != nil {
			return err
		}
	}
	return nil
}

func setAction(sig unix.Signal, action, old *sigaction) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), sigsetSize, 0, 0)
	if errno != 0 {
		return fmt.Errorf("set the action of signal %d: %w", sig, errno)
	}
	return nil
}
