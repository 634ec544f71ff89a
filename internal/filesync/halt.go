package filesync

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/berthworks/berth/internal/hostfs"
)

var (
	// ErrHalted is in the error of a Flush that cannot be done until Resolve is called.
	ErrHalted = errors.New("the sync is halted")
	// ErrNotHalted is what Resolve returns when there is nothing to decide.
	ErrNotHalted = errors.New("the sync is not halted")
)

// Choice is a person's answer to a halt.
type Choice string

const (
	// Refill forgets the ancestor, makes a missing root and merges the sides. It deletes nothing.
	Refill Choice = "refill"
	// Accept does to the other side what has happened to the root that caused the halt.
	Accept Choice = "accept"
)

// standing is what is stored about the two roots.
type standing struct {
	Halted   string        `json:"halted,omitzero"`
	HaltedBy side          `json:"haltedBy,omitzero"`
	Identity [sides]string `json:"identity"`
	Create   [sides]bool   `json:"create"`
	Accepted [sides]bool   `json:"accepted"`
}

func loadStanding(path string) (standing, error) {
	var loaded standing
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return standing{Create: [sides]bool{inBox: true}}, nil
	} else if err != nil {
		return loaded, err
	}
	if json.Unmarshal(stored, &loaded) != nil || loaded.HaltedBy != onDevice && loaded.HaltedBy != inBox {
		return standing{}, nil // both roots count as new, which is the careful reading
	}
	return loaded, nil
}

func (s *Session) store(next standing) error {
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return hostfs.WriteFile(s.standingPath, encoded, 0o600)
}

// stand goes on even on a full disk. After a restart, the same roots lead to the same halt.
func (s *Session) stand(next standing) {
	if next != s.standing || s.unstored != nil {
		s.standing, s.unstored = next, s.store(next)
	}
}

func (s *Session) haltError() error { return fmt.Errorf("%w: %s", ErrHalted, s.standing.Halted) }

func (s *Session) halt(by side, format string, args ...any) error {
	next := s.standing
	next.Halted, next.HaltedBy = by.folder()+" "+fmt.Sprintf(format, args...), by
	s.stand(next)
	return s.haltError()
}

// guard halts the sync if a plan would pass on what looks like an accident to a whole root.
func (r *run) guard(p plan) error {
	for at := range side(sides) {
		steps := p.steps[at.other()]
		switch lost := count(steps, step.destroys); {
		case r.identity(at) == "":
			return r.halt(at, "is missing")
		case lost == 0 || r.standing.Accepted[at]:
		case r.identity(at) != r.standing.Identity[at]:
			return r.halt(at, "was replaced, and syncing would delete or overwrite %s in %s", files(lost), at.other().folder())
		case emptied(r.tree(at).root, steps):
			return r.halt(at, "was emptied, and syncing would delete %s in %s", files(count(steps, step.deletes)), at.other().folder())
		}
	}
	return nil
}

// emptied also counts a root in which only folders or hidden names are left, as after `rm -r *`.
func emptied(root *entry, steps []step) bool {
	hiddenLeft := false
	for name, e := range root.Contents {
		if holdsFiles(e) {
			if !strings.HasPrefix(name, ".") {
				return false
			}
			hiddenLeft = true
		}
	}
	return !hiddenLeft || count(steps, func(s step) bool { return s.deletes() && !strings.HasPrefix(s.path, ".") }) > 1
}

func holdsFiles(e *entry) bool {
	for _, child := range e.Contents {
		if holdsFiles(child) {
			return true
		}
	}
	return !isFolder(e)
}

func files(n int) string {
	if n == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%d files", n)
}

// Resolve ends a halt. It needs no Run, and the choice is carried out by the next cycle.
func (s *Session) Resolve(ctx context.Context, choice Choice) error {
	if choice != Refill && choice != Accept {
		return fmt.Errorf("the choice must be %s or %s, not %q", Refill, Accept, choice)
	}
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	next := s.standing
	switch {
	case next.Halted == "":
		return ErrNotHalted
	case choice == Accept:
		next.Halted, next.Create[next.HaltedBy], next.Accepted[next.HaltedBy] = "", true, true
	default:
		if err := s.ancestor.forget(); err != nil {
			return err
		}
		next = standing{Create: [sides]bool{true, true}}
	}
	if err := s.store(next); err != nil {
		return err
	}
	s.standing, s.unstored = next, nil
	s.report(func(status *Status) {
		if status.Halted = ""; status.Phase == phaseHalted {
			status.Phase = phaseScanning
		}
	})
	s.wake()
	return nil
}
