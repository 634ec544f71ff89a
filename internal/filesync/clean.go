package filesync

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Clean deletes the ignored leftovers in those folders of the device that the box deleted, as of the latest cycle, and
// returns their paths. It spares every .git, and berth's own folders.
func (s *Session) Clean(ctx context.Context) (deleted []string, err error) {
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer s.endTurn()
	if s.standing.Halted != "" {
		return nil, s.haltError()
	}
	if len(s.blocked) == 0 {
		return nil, nil
	}
	v := s.local.visit(ctx)
	defer v.close()
	for _, folder := range s.blocked {
		gone, failure := v.clean(folder)
		if deleted = append(deleted, gone...); err == nil && failure != nil && !isChange(failure) {
			err = fmt.Errorf("clean %s: %w", printable(folder), failure)
		}
	}
	slices.Sort(deleted)
	s.report(func(status *Status) { status.Leftovers = without(status.Leftovers, deleted) })
	s.wake()
	return deleted, err
}

func (v *visit) clean(folder string) (deleted []string, err error) {
	d, err := v.enter(folder)
	if err != nil {
		return nil, err
	}
	names, err := d.list()
	if err != nil {
		return nil, err
	}
	top, err := d.stat(".")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		path := join(folder, name)
		if found, err := d.stat(name); err != nil || !v.skips(path, found) {
			continue
		}
		if err := v.removeAll(d, name, path, top.device); err == nil {
			deleted = append(deleted, printable(path))
		} else if !errors.Is(err, errNotEmpty) && !isChange(err) {
			return deleted, err
		}
	}
	return deleted, nil
}

// removeAll gives errNotEmpty if it had to spare something.
func (v *visit) removeAll(d *dir, name, path string, device uint64) error {
	found, err := d.stat(name)
	switch {
	case err != nil || v.ctx.Err() != nil:
		return errors.Join(err, v.ctx.Err())
	case v.rules.protects(path) || found.mode.IsDir() && found.device != device:
		return errNotEmpty
	case !found.mode.IsDir():
		return d.unlink(name)
	}
	inside, err := d.enter(name)
	if err != nil {
		return err
	}
	defer inside.close()
	names, err := inside.list()
	if err != nil {
		return err
	}
	for _, child := range names {
		if err := v.removeAll(inside, child, join(path, child), device); err != nil && !errors.Is(err, errNotEmpty) && !isChange(err) {
			return err
		}
	}
	return d.rmdir(name)
}
