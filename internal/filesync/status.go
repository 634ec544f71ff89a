package filesync

import (
	"errors"
	"reflect"
	"slices"
	"time"
)

const (
	phaseIdle       = "idle"
	phaseConnecting = "connecting"
	phaseScanning   = "scanning"
	phaseCopying    = "copying"
	phaseWatching   = "watching"
	phaseHalted     = "halted"

	progressInterval = 100 * time.Millisecond
)

// Status is how a sync stands. Its lists are sorted, hold at most 100 items, and are safe to print.
type Status struct {
	// Phase is "idle" (no Run), "connecting" (the box has not answered yet), "scanning", "copying", "watching" or "halted".
	Phase string
	// Halted says why, in words for a person. It survives a restart.
	Halted string
	// Conflicts is the true count.
	Conflicts     int
	ConflictPaths []string
	// Leftovers are ignored files that block a deletion. Those that Clean cannot reach end in " (in the box)".
	Leftovers []string
	// Problems give the path and the cause of what cannot be synced.
	Problems []string
	// KeptRules are lines that the box took out of a .gitignore, and that still count.
	KeptRules []string
	// Polling says which folder is polled and why. It is empty while both are watched.
	Polling string
	// Files and Bytes are in step on both sides.
	Files, Bytes int64
	// Done and Total count the files of the copy under way.
	Done, Total int64
	// SyncedAt is the end of the latest whole cycle.
	SyncedAt time.Time
	// BoxHead is the commit that HEAD of Remote's own .git names, or empty.
	BoxHead string
}

// Status never waits for a cycle.
func (s *Session) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	for _, list := range []*[]string{&status.ConflictPaths, &status.Leftovers, &status.Problems, &status.KeptRules} {
		*list = slices.Clone(*list)
	}
	return status
}

func (s *Session) report(change func(*Status)) {
	s.mu.Lock()
	before := s.status
	change(&s.status)
	changed := !reflect.DeepEqual(before, s.status)
	s.mu.Unlock()
	if changed && s.cfg.OnChange != nil {
		s.cfg.OnChange()
	}
}

func (s *Session) enter(phase string) {
	s.report(func(status *Status) { status.Phase, status.Done, status.Total = phase, 0, 0 })
}

// copied counts a file of the copy under way.
func (r *run) copied() {
	if r.done++; time.Since(r.progressAt) >= progressInterval {
		r.progressAt = time.Now()
		r.report(func(status *Status) { status.Done = r.done })
	}
}

func (at side) show(path string) string {
	if at == inBox {
		return printable(path) + " (in the box)"
	}
	return printable(path)
}

// publish reports a whole cycle, after which the plan is what remains.
func (r *run) publish(remains plan) {
	var conflicts, left, problems []string
	for _, path := range remains.conflicts {
		conflicts = append(conflicts, printable(path))
	}
	r.blocked = nil
	for at := range side(sides) {
		for _, problem := range remains.problems[at] {
			problems = append(problems, at.show(problem.Path)+": "+printable(problem.Error))
		}
		for _, s := range remains.steps[at] {
			err := r.failure(at, s)
			if names, blocked := errors.AsType[leftovers](err); blocked {
				if at == onDevice {
					r.blocked = append(r.blocked, s.path)
				}
				for _, name := range names {
					left = append(left, at.show(join(s.path, name)))
				}
			} else if err != nil && !isChange(err) {
				problems = append(problems, at.show(s.path)+": "+printable(causeOf(err)))
			}
		}
	}
	problems = listed(problems)
	if err := r.unsaved(); err != nil {
		problems = listed(append(problems[:min(len(problems), maxListed-1)], printable(r.cfg.State)+": "+causeOf(err)))
	}
	var polling string
	if r.local.polling != "" {
		polling = onDevice.folder() + " is polled, because " + r.local.polling
	} else if r.box.polling != "" {
		polling = inBox.folder() + " is polled, because " + r.box.polling
	}
	next := Status{
		Phase: phaseWatching, Conflicts: len(conflicts), ConflictPaths: listed(conflicts), Leftovers: listed(left), Problems: problems,
		KeptRules: listed(r.book.kept()), Polling: polling, Files: r.compared.files, Bytes: r.compared.bytes, SyncedAt: time.Now(), BoxHead: r.box.head,
	}
	r.report(func(status *Status) { *status = next })
}

func listed(all []string) []string {
	slices.Sort(all)
	return slices.Clone(all[:min(len(all), maxListed)])
}
