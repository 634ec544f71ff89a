package filesync

import (
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/internal/crashpoint"
)

func (r *run) carryOut(steps [sides][]step) error {
	brings := func(s step) bool { return isFile(s.to) }
	if total := count(steps[onDevice], brings) + count(steps[inBox], brings); total > 0 {
		r.done, r.progressAt = 0, time.Now()
		r.report(func(status *Status) { status.Phase, status.Done, status.Total = phaseCopying, 0, int64(total) })
	}
	for _, at := range []side{inBox, onDevice} {
		transfer := r.pull
		if at == inBox {
			transfer = r.push
		}
		for rest := steps[at]; len(rest) > 0; {
			var batch []step
			batch, rest = nextBatch(rest)
			work, err := transfer(batch)
			if err != nil {
				return err
			}
			crashpoint.Reach("sync-transferred")
			r.record(at, work)
			if err := r.ctx.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) record(at side, work []task) {
	var done []edit
	for _, t := range work {
		if t.err != nil {
			r.fail(at, t)
			continue
		}
		done = append(done, edit{t.path, t.to})
		if delete(r.failed[at], t.path); at == inBox {
			r.box.tree.set(t.path, t.to)
		}
	}
	r.ancestor.agree(done)
}

func tasksFor(batch []step) []task {
	work := make([]task, len(batch))
	for i, s := range batch {
		work[i].step = s
	}
	return work
}

// push changes the box, in one round trip, or two with deltas.
func (r *run) push(batch []step) ([]task, error) {
	hashes, err := r.askForHashes(batch)
	if err != nil {
		return nil, err
	}
	v := r.local.visit(r.ctx)
	defer v.close()
	for _, s := range batch {
		r.box.out.put(frameStep, message(nil).step(s))
		if isFile(s.to) {
			if err := v.sendContent(r.box.out, s, hashes[s.path]); err != nil {
				return nil, err
			}
			r.copied()
		}
	}
	if err := r.box.out.send(framePrepare, nil); err != nil {
		return nil, err
	}
	// Both ends flush at once. The box is left in the middle of a batch, so a failure here ends the connection.
	if err := v.flush(batch, true); err != nil {
		return nil, errors.New(setback{onDevice, err}.Error())
	}
	r.ancestor.intend(inBox, batch)
	r.box.committing.Store(true)
	defer r.box.committing.Store(false)
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	if err := r.box.out.send(frameCommit, nil); err != nil {
		return nil, err
	}
	work := tasksFor(batch)
	for i := range work {
		if work[i].err, err = r.box.outcome(); err != nil {
			return nil, err
		}
		if names, blocked := errors.AsType[leftovers](work[i].err); blocked {
			// No more of them can be shown, and the box must not fill the device's memory with them.
			if r.namesHeld += len(names); r.namesHeld > 2*maxListed {
				work[i].err = leftovers{}
			}
		}
	}
	return work, nil
}

func (r *run) askForHashes(batch []step) (map[string]string, error) {
	large := slices.DeleteFunc(slices.Clone(batch), func(s step) bool { return !s.wantsDelta() })
	if len(large) == 0 {
		return nil, nil
	}
	for _, s := range large {
		r.box.out.put(frameDescribe, message(nil).step(s))
	}
	if err := r.box.out.send(frameDescribed, nil); err != nil {
		return nil, err
	}
	hashes := map[string]string{}
	for _, s := range large {
		f, err := r.box.expect(frameSignature)
		if err != nil {
			return nil, err
		}
		hashes[s.path] = s.fitting(f.text())
	}
	return hashes, nil
}

// pull changes the device, in one round trip.
func (r *run) pull(batch []step) ([]task, error) {
	v := r.local.visit(r.ctx)
	defer v.close()
	work := tasksFor(batch)
	if slices.ContainsFunc(batch, func(s step) bool { return s.to != nil }) {
		if err := r.fetch(v, work); err != nil {
			return nil, err
		}
	}
	escaping := r.local.linksThatEscape(batch)
	for i := range work {
		if isLink(work[i].to) && escaping[work[i].path] {
			work[i].err = errLeadsOut
		}
	}
	r.ancestor.intend(onDevice, batch)
	crashpoint.Reach("sync-staged")
	v.place(work)
	return work, nil
}

func (r *run) fetch(v *visit, work []task) error {
	for _, t := range work {
		if t.to != nil {
			r.box.out.put(frameWant, message(nil).step(t.step).flag(isFile(t.to)).text(v.blockHashes(t.step)))
		}
	}
	if err := r.box.out.send(frameWanted, message(nil).flag(false)); err != nil {
		return err
	}
	for i := range work {
		if isFile(work[i].to) {
			if err := v.receiveContent(r.box.next, &work[i]); err != nil {
				return err
			}
			r.copied()
		}
	}
	v.flushStaged(work)
	unflushed, err := r.box.outcome()
	if err == nil && unflushed != nil {
		return setback{inBox, unflushed}
	}
	return err
}
