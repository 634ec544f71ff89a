package agent

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// settleLimit bounds the wait for signals to take effect, which a process in uninterruptible sleep puts off.
	settleLimit = 5 * time.Second
	settlePoll  = time.Millisecond
	// maxRecounts bounds the extra looks at a box in which processes come and go while they are counted.
	maxRecounts = 20
)

// tree is a command and all its descendants, however they detach themselves.
//
// They are known by their soft RLIMIT_LOCKS, which Linux no longer enforces, children inherit and the commands' seccomp
// filter keeps from being changed. That needs no cgroup, and costs a command nothing until it has to be ended.
type tree struct {
	marker int
	mark   uint64
}

// Marker returns the resource whose limit marks trees. Where a sandbox guards RLIMIT_LOCKS, another idle one stands in.
func Marker() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) != nil || unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) != nil {
		return unix.RLIMIT_RSS
	}
	return unix.RLIMIT_LOCKS
}

// markOf falls back on /proc, since asking about another user's process takes CAP_SYS_RESOURCE.
func (t tree) markOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, t.marker, nil, &limit)
	if !errors.Is(err, unix.EPERM) {
		return limit.Cur, err
	}
	const softAt = 26 // in a table with a heading, and then a line for each resource
	table, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	if lines := strings.Split(string(table), "\n"); len(lines) > t.marker+1 && len(lines[t.marker+1]) > softAt {
		soft, _, _ := strings.Cut(lines[t.marker+1][softAt:], " ")
		limit.Cur, _ = strconv.ParseUint(soft, 10, 64) // "unlimited" is no mark
	}
	return limit.Cur, err
}

// members also reports whether a process vanished during the count, in which case it may have left a child unseen.
func (t tree) members() (pids []int, unsure bool) {
	all, err := processes()
	for _, pid := range all {
		if mark, err := t.markOf(pid); err != nil {
			unsure = true
		} else if mark == t.mark {
			pids = append(pids, pid)
		}
	}
	return pids, unsure || err != nil
}

func (t tree) signal(sig unix.Signal) {
	pids, _ := t.members()
	signalAll(pids, sig)
}

// kill returns once all are dead. They are stopped first, or a fork bomb would fill each place that comes free.
func (t tree) kill() {
	stopped := map[int]bool{}
	recounts := 0
	settle(func() bool {
		pids, unsure := t.members()
		pids = slices.DeleteFunc(pids, func(pid int) bool { return stopped[pid] })
		for _, pid := range pids {
			stopped[pid] = true
			// A group lies within one tree, and a signal to it also catches the children being born.
			if group, err := unix.Getpgid(pid); err == nil && group > 1 {
				_ = unix.Kill(-group, unix.SIGSTOP)
			}
		}
		if len(pids) == 0 && unsure {
			recounts++
		}
		return len(pids) == 0 && (!unsure || recounts > maxRecounts)
	})
	settle(func() bool {
		pids, _ := t.members()
		signalAll(pids, unix.SIGKILL)
		return len(pids) == 0
	})
}

func signalAll(pids []int, sig unix.Signal) {
	for _, pid := range pids {
		_ = unix.Kill(pid, sig)
	}
}

func settle(done func() bool) {
	for deadline := time.Now().Add(settleLimit); !done() && time.Now().Before(deadline); {
		time.Sleep(settlePoll)
	}
}

// processes lists all in the box but the guest.
func processes() ([]int, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	var pids []int
	guest := os.Getpid()
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid != guest {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// stateOf returns the letter that ps shows for a process, which is X for one that is gone.
func stateOf(pid int) byte {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if at := bytes.LastIndex(stat, []byte(") ")); at >= 0 && at+2 < len(stat) {
		return stat[at+2]
	}
	return 'X'
}
