package agent

import (
	"bytes"
	"errors"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A meter is read when its limit could first have been reached, within these bounds.
const shortestMeterWait, longestMeterWait = 5 * time.Millisecond, time.Second

// meter is a cgroup that counts one command's processor time. Sums from /proc would miss children that nobody waits for.
type meter struct {
	parent, folder, stat int
	name                 string
}

func (s *spawner) newMeter() (*meter, error) {
	m := &meter{parent: int(s.cfg.Cgroup.Fd()), folder: -1, stat: -1, name: "meter-" + strconv.FormatUint(s.meters.Add(1), 10)}
	err := unix.Mkdirat(m.parent, m.name, 0o755)
	if err != nil {
		return nil, err
	}
	if m.folder, err = unix.Openat(m.parent, m.name, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		m.stat, err = unix.Openat(m.folder, "cpu.stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		m.remove()
		return nil, err
	}
	return m, nil
}

func (m *meter) used() (time.Duration, error) {
	text := make([]byte, 512)
	n, err := unix.Pread(m.stat, text, 0)
	if err != nil {
		return 0, err
	}
	for line := range bytes.Lines(text[:n]) {
		if count, ok := bytes.CutPrefix(line, []byte("usage_usec ")); ok {
			micros, err := strconv.ParseInt(string(bytes.TrimSpace(count)), 10, 64)
			return time.Duration(micros) * time.Microsecond, err
		}
	}
	return 0, errors.New("the cgroup counts no processor time")
}

// remove reports false while the meter has processes.
func (m *meter) remove() bool {
	if errors.Is(unix.Unlinkat(m.parent, m.name, unix.AT_REMOVEDIR), unix.EBUSY) {
		return false
	}
	_, _ = unix.Close(m.folder), unix.Close(m.stat)
	return true
}

// metered holds what spawn starts to a limit on its processor time. With no limit, spawn gets no meter.
func (e *exec) metered(s *spawner, limit time.Duration, spawn func(*meter) error) error {
	if limit <= 0 {
		return spawn(nil)
	}
	m, err := s.newMeter()
	if err != nil {
		return err
	}
	if err := spawn(m); err != nil {
		m.remove()
		return err
	}
	go e.limitCPUTime(m, limit)
	return nil
}

// limitCPUTime watches until the whole tree has ended, since background children go on drawing on the same allowance.
func (e *exec) limitCPUTime(m *meter, limit time.Duration) {
	ended := e.ended
	for !m.remove() {
		used, err := m.used()
		if err == nil && used >= limit {
			e.killing.Lock()
			e.outOfCPUTime = true
			e.tree.kill()
			e.killing.Unlock()
		}
		select {
		case <-time.After(min(max((limit-used)/time.Duration(runtime.NumCPU()), shortestMeterWait), longestMeterWait)):
		case <-ended:
			ended = nil
		}
	}
}

// isCgroup finds a path that leads through the guest's own descriptors, to where a command could leave its meter.
func isCgroup(path string) bool {
	var system unix.Statfs_t
	return unix.Statfs(path, &system) == nil && system.Type == unix.CGROUP2_SUPER_MAGIC
}
