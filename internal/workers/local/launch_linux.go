//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/confine"
)

const (
	boxNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	// abortLimit bounds the wait for a guest that is killed before it has served.
	abortLimit = 5 * time.Second
	// toProviderDir leads from a box's filesFolder to Config.Dir, through none of the folders above that.
	toProviderDir = "../../.."
)

// guestEnv is all the environment that a guest has. It keeps the runtime small on a machine with many processors.
var guestEnv = []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0"}

// launch is what a guest starts with.
type launch struct {
	dir        string
	program    string // from dir
	log        string
	id         string // for ps
	namespaces uintptr
	listener   *os.File // optional
	cgroup     *os.File // optional
}

// child is a guest that waits for its plan. It exits by itself if the server dies first.
type child struct {
	handle
	pid     int
	control *os.File
}

func (l launch) start() (*child, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	log, err := os.OpenFile(l.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	control, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(control[1])

	pidfd := -1
	attr := &syscall.ProcAttr{
		Env:   guestEnv,
		Files: []uintptr{null.Fd(), null.Fd(), log.Fd(), confine.ControlFD: uintptr(control[1]), confine.ListenerFD: null.Fd()},
		Sys: &syscall.SysProcAttr{
			// Go forks in full for a new user namespace, so that it can map ids before the exec. That would copy the
			// server's page tables. Ids are mapped afterwards instead, and ambient capabilities bridge the gap.
			Cloneflags:  l.namespaces | unix.CLONE_VM | unix.CLONE_VFORK,
			AmbientCaps: confine.GuestCapabilities(),
			Setsid:      true,
			PidFD:       &pidfd,
		},
	}
	if l.listener != nil {
		attr.Files[confine.ListenerFD] = l.listener.Fd()
	}
	if l.cgroup != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(l.cgroup.Fd())
	}
	var pid int
	// The child inherits the thread's working directory into its new mount namespace, and so never needs a way through
	// folders that its new ids cannot enter.
	err = onOwnThread(func() (err error) {
		if err := unix.Chdir(l.dir); err != nil {
			return err
		}
		pid, err = syscall.ForkExec(l.program, []string{confine.GuestName, l.id}, attr)
		return confine.Fail(confine.StepNamespaces, "start a process in new namespaces", err)
	})
	if err != nil {
		_ = unix.Close(control[0])
		return nil, err
	}
	_ = unix.SetNonblock(control[0], true)
	return &child{handle: newHandle(pidfd), pid: pid, control: os.NewFile(uintptr(control[0]), "control")}, nil
}

// onOwnThread runs act on a thread that is thrown away afterwards, with a working directory and a umask of its own.
func onOwnThread(act func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot be thrown away afterwards. While it is held, the next goroutine gets another.
			defer runtime.UnlockOSThread()
			done <- onOwnThread(act)
			return
		}
		err := confine.Fail(confine.StepNamespaces, "unshare a thread's working directory", unix.Unshare(unix.CLONE_FS))
		if err == nil {
			err = act()
		}
		done <- err
	}()
	return <-done
}

// carryOut sends the plan, and returns the guest's report once it is done.
func (c *child) carryOut(ctx context.Context, plan *confine.Plan) (confine.Report, error) {
	defer context.AfterFunc(ctx, func() { _ = c.control.SetDeadline(time.Now()) })()
	report, err := confine.Exchange(c.control, plan)
	switch {
	case err == nil && report.Failure != nil:
		return confine.Report{}, report.Failure
	case err == nil:
		return report, nil
	case ctx.Err() != nil:
		return confine.Report{}, ctx.Err()
	}
	return confine.Report{}, errors.New("the guest ended while it was starting")
}

func (c *child) abort() {
	ctx, cancel := context.WithTimeout(context.Background(), abortLimit)
	defer cancel()
	c.kill()
	_ = c.wait(ctx)
}

func (c *child) release() {
	_, _ = c.control.Close(), c.Close()
}
