package agent

import (
	"slices"

	"golang.org/x/sys/unix"
)

// pause stops every process by signal, and holds new commands back until resume.
func (s *spawner) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused != nil {
		return
	}
	s.paused = map[int]bool{}
	pids, _ := processes()
	for _, pid := range pids {
		s.paused[pid] = stateOf(pid) == 'T'
	}
	settle(func() bool {
		_ = unix.Kill(-1, unix.SIGSTOP)
		pids, _ := processes()
		return !slices.ContainsFunc(pids, func(pid int) bool {
			state := stateOf(pid)
			return state == 'R' || state == 'S'
		})
	})
}

// resume continues the processes that pause stopped.
func (s *spawner) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused == nil {
		return
	}
	pids, _ := processes()
	// Children go first, so that a shell does not wake to find its job stopped.
	slices.Reverse(pids)
	signalAll(slices.DeleteFunc(pids, func(pid int) bool { return s.paused[pid] }), unix.SIGCONT)
	s.paused = nil
	s.resumed.Broadcast()
}

func (s *spawner) isPaused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.paused != nil
}
