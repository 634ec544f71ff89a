//go:build amd64 || arm64

package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/workers/provider"
)

// process names one process for good, although pids come round again and start afresh with the host.
type process struct {
	PID      int    `json:"pid"`
	Started  string `json:"started"` // in clock ticks since HostBoot
	HostBoot string `json:"hostBoot"`
}

var (
	hostBootMu sync.Mutex
	hostBootID string
)

func hostBoot() (string, error) {
	hostBootMu.Lock()
	defer hostBootMu.Unlock()
	if hostBootID == "" {
		id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
		if err != nil {
			return "", err
		}
		hostBootID = string(bytes.TrimSpace(id))
	}
	return hostBootID, nil
}

func identify(pid int) (process, error) {
	boot, err := hostBoot()
	if err != nil {
		return process{}, err
	}
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, err
	}
	const startTimeAfterName = 19
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTimeAfterName {
		return process{}, fmt.Errorf("process %d has no start time", pid)
	}
	return process{PID: pid, Started: string(fields[startTimeAfterName]), HostBoot: boot}, nil
}

// open returns a handle on the process, or provider.ErrAsleep if it has ended.
func (p process) open() (handle, error) {
	if p.PID == 0 {
		return handle{}, provider.ErrAsleep
	}
	fd, err := unix.PidfdOpen(p.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		// The last two mean that the number now belongs to a thread.
		return handle{}, provider.ErrAsleep
	}
	if err != nil {
		return handle{}, fmt.Errorf("open the guest's process: %w", err)
	}
	// Checked after opening, so that the handle is known to be on the process that was checked.
	now, err := identify(p.PID)
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH)
	if gone || (err == nil && (now != p || reapIfEnded(uintptr(fd)))) {
		err = provider.ErrAsleep
	}
	if err != nil {
		_ = unix.Close(fd)
		return handle{}, err
	}
	return newHandle(fd), nil
}

// handle is a pidfd. Waiting on it takes no thread.
type handle struct{ *os.File }

func newHandle(fd int) handle {
	_ = unix.SetNonblock(fd, true)
	return handle{os.NewFile(uintptr(fd), "process")}
}

// kill ends a guest, and with it, by the kernel's rule for PID 1, every process in its box.
func (h handle) kill() {
	if raw, err := h.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) })
	}
}

// wait returns once the process has ended, which for a guest is after all the others in its box.
func (h handle) wait(ctx context.Context) error {
	raw, err := h.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = h.SetReadDeadline(time.Now()) })()
	if err := raw.Read(reapIfEnded); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("wait for the box's processes to end: %w", err))
	}
	return nil
}

// reapIfEnded reports whether the process has ended. Reaping fails harmlessly for an earlier server's child.
func reapIfEnded(pidfd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if ready > 0 {
			_ = unix.Waitid(unix.P_PIDFD, int(pidfd), nil, unix.WEXITED|unix.WNOHANG, nil)
		}
		return ready > 0
	}
}
