package filesync

import (
	"errors"
	"io/fs"
	"slices"
)

// step changes one entry on one side: it makes it, deletes it, or replaces a file with a file.
type step struct {
	path     string
	from, to *entry
}

// stepsFor appends what turns one tree into another.
func stepsFor(steps []step, path string, from, to *entry) []step {
	if isFile(from) && isFile(to) {
		return append(steps, step{path, from, to})
	}
	first := len(steps)
	walk(path, from, func(path string, e *entry) { steps = append(steps, step{path: path, from: e}) })
	slices.Reverse(steps[first:])
	walk(path, to, func(path string, e *entry) { steps = append(steps, step{path: path, to: e}) })
	return steps
}

// destroys reports whether a file or link is gone after the step. A folder goes only once it is empty.
func (s step) destroys() bool { return s.from != nil && !isFolder(s.from) }
func (s step) deletes() bool  { return s.destroys() && s.to == nil }

// nextBatch cuts off as many steps as are staged at once.
func nextBatch(steps []step) (batch, rest []step) {
	var size int64
	for i, s := range steps {
		if isFile(s.to) {
			size += max(sizeOf(s.from), sizeOf(s.to))
		}
		if i == maxBatchSteps || i > 0 && size > maxBatchBytes {
			return steps[:i], steps[i:]
		}
	}
	return steps, nil
}

var (
	// errChanged means that a step no longer fits what is on disk. That is no problem: the next scan sees why.
	errChanged = errors.New("it changed meanwhile")
	errTaken   = errors.New("its name is taken, by something ignored or by another spelling of it")
)

// leftovers are the ignored names that keep a folder from being deleted.
type leftovers []string

func (leftovers) Error() string { return "it holds ignored files" }

// How an outcome begins.
const (
	outcomeDone = iota
	outcomeChanged
	outcomeFailed
	outcomeLeftovers
)

func (m message) outcome(err error) message {
	names, blocked := errors.AsType[leftovers](err)
	switch {
	case err == nil:
		return m.number(outcomeDone)
	case isChange(err):
		return m.number(outcomeChanged)
	case blocked:
		return m.number(outcomeLeftovers).texts(names)
	}
	return m.number(outcomeFailed).text(causeOf(err))
}

func (d *decoder) outcome() error {
	switch d.number() {
	case outcomeDone:
		return nil
	case outcomeChanged:
		return errChanged
	case outcomeLeftovers:
		var names leftovers
		for n := min(d.number(), maxListed); n > 0; n-- {
			names = append(names, clip(d.text()))
		}
		return names
	}
	return errors.New(clip(d.text()))
}

func isChange(err error) bool { return errors.Is(err, errChanged) || errors.Is(err, fs.ErrNotExist) }
