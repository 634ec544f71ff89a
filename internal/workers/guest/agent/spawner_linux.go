package agent

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// highestMark leaves marks so large that nothing mistakes one for a real limit.
const highestMark = 1 << 62

// spawner starts and reaps the box's processes.
//
// Every command forks from one thread. Capabilities, seccomp filters and version 1 cgroups belong to threads, so that one
// alone is confined like a command, and the guest is not subject to the box's limits.
type spawner struct {
	env       []string
	cfg       Config
	null      *os.File
	onThread  chan func()
	hasChild  chan struct{}
	marker    int // the resource whose limit marks a tree
	marks     unix.Rlimit
	processes unix.Rlimit
	meters    atomic.Uint64

	mu       sync.Mutex // held from a fork until its child is in waiting
	waiting  map[int]chan<- unix.WaitStatus
	lastMark uint64
	paused   map[int]bool // nil unless paused; holds the processes that were stopped already
	resumed  sync.Cond
}

func newSpawner(cfg Config) (*spawner, error) {
	s := &spawner{env: cfg.Env, cfg: cfg, onThread: make(chan func()), hasChild: make(chan struct{}, 1), waiting: map[int]chan<- unix.WaitStatus{}}
	s.resumed.L = &s.mu
	s.marker = Marker()
	var err error
	s.null, err = os.Open(os.DevNull)
	if err = errors.Join(err, unix.Getrlimit(s.marker, &s.marks), unix.Getrlimit(unix.RLIMIT_NPROC, &s.processes)); err != nil {
		return nil, err
	}
	s.lastMark = min(s.marks.Max, highestMark)

	confined := make(chan error)
	go func() {
		runtime.LockOSThread()
		confined <- errors.Join(unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil), cfg.Confine())
		for task := range s.onThread {
			task()
		}
	}()
	go s.reap()
	return s, <-confined
}

// spawn starts a program in a session of its own. Its status arrives on exited, which needs room for it.
func (s *spawner) spawn(p program, stdio [3]uintptr, m *meter, exited chan<- unix.WaitStatus) (_ tree, pid int, _ error) {
	attr := &syscall.ProcAttr{Dir: p.dir, Env: p.env, Files: stdio[:], Sys: &syscall.SysProcAttr{Setsid: true}}
	if !s.cfg.Hosted {
		attr.Sys.Cloneflags = unix.CLONE_NEWCGROUP
	}
	attr.Sys.Setctty = p.controlsTerminal
	if u := p.user; u.uid != 0 || u.gid != 0 {
		attr.Sys.Credential = &syscall.Credential{Uid: u.uid, Gid: u.gid, Groups: u.groups}
		// Opening /dev/stdout, or the terminal by its name, takes the owner's rights.
		for _, fd := range stdio {
			if fd != s.null.Fd() {
				_ = unix.Fchown(int(fd), int(u.uid), int(u.gid))
			}
		}
	}
	if m != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, m.folder
	} else if s.cfg.Cgroup != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(s.cfg.Cgroup.Fd())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.paused != nil {
		s.resumed.Wait()
	}

	// Limits belong to the whole process, so the guest wears the child's for the moment of the fork. If it needs a thread
	// just then and the box is full, the runtime waits and tries again.
	if p.tree == (tree{}) {
		s.lastMark--
		p.tree = tree{marker: s.marker, mark: s.lastMark}
	}
	err := unix.Setrlimit(s.marker, &unix.Rlimit{Cur: p.tree.mark, Max: s.marks.Max})
	if s.cfg.Hosted {
		// Under gVisor the relay shares the guest's limits, and must not pass for a command.
		defer unix.Setrlimit(s.marker, &s.marks) //nolint:errcheck // it was this before
	}
	if s.cfg.ProcessLimit != 0 && err == nil {
		err = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(s.cfg.ProcessLimit, s.processes.Cur), Max: s.processes.Max})
		defer unix.Setrlimit(unix.RLIMIT_NPROC, &s.processes) //nolint:errcheck // it was this before
	}
	if err != nil {
		return tree{}, 0, err
	}
	forked := make(chan struct{})
	s.onThread <- func() {
		pid, err = syscall.ForkExec(p.path, p.args, attr)
		close(forked)
	}
	<-forked
	if err != nil {
		return tree{}, 0, err
	}
	s.waiting[pid] = exited
	nudge(s.hasChild)
	if s.cfg.MemoryEvents != nil {
		// Older kernels count the guest among a version 1 cgroup's victims because of its one thread there.
		_ = os.WriteFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", []byte("1000"), 0)
	}
	return p.tree, pid, nil
}

// reap collects commands and orphans alike. With no child there is no other process in the box.
func (s *spawner) reap() {
	for range s.hasChild {
		for {
			var status unix.WaitStatus
			pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
			if errors.Is(err, unix.EINTR) {
				continue
			}
			if err != nil {
				break
			}
			if status.Stopped() {
				// A child that asked to be traced by its parent would wait for ever.
				s.onThread <- func() { _ = unix.PtraceDetach(pid) }
				continue
			}
			s.mu.Lock()
			if exited, ok := s.waiting[pid]; ok {
				delete(s.waiting, pid)
				exited <- status
			}
			s.mu.Unlock()
		}
	}
}

// outOfMemoryKills counts the processes that the box's memory limit has ended so far.
func (s *spawner) outOfMemoryKills() int {
	if s.cfg.MemoryEvents == nil {
		return 0
	}
	text := make([]byte, 512)
	n, _ := s.cfg.MemoryEvents.ReadAt(text, 0)
	for line := range bytes.Lines(text[:n]) {
		if count, ok := bytes.CutPrefix(line, []byte("oom_kill ")); ok {
			kills, _ := strconv.Atoi(string(bytes.TrimSpace(count)))
			return kills
		}
	}
	return 0
}
