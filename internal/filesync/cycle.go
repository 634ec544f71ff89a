package filesync

import (
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/internal/timespan"
)

const (
	// Deletions wait until no more follow, so that a root which is being emptied is seen empty before any is passed on.
	// One file waits briefly, and all give up waiting in the end.
	oneDeletionLull, deletionLull, longestDeletion = 15 * time.Millisecond, 250 * time.Millisecond, time.Minute
	// smallFolder is how many entries are scanned in a few milliseconds.
	smallFolder = 2000
	// maxRuleRounds bounds how often one cycle starts over for new .gitignore files.
	maxRuleRounds = 4
)

func (r *run) tree(at side) *tree {
	if at == inBox {
		return r.box.tree
	}
	return r.local.tree
}

func (r *run) identity(at side) string {
	if at == inBox {
		return r.box.identity
	}
	return r.local.identity
}

// cycle brings the sides into step. With all, it trusts no watcher and tries everything again.
func (r *run) cycle(all bool) error {
	if r.standing.Halted != "" {
		return r.haltError()
	}
	if all {
		r.enter(phaseScanning)
		r.forgetFailures()
	}
	for round := 0; ; round++ {
		p, err := r.survey(all && round == 0)
		if err != nil {
			return err
		}
		if err := r.guard(p); err != nil {
			return err
		}
		if err := r.adoptRoots(); err != nil {
			return err
		}
		if err := r.agree(p.agreed); err != nil {
			return err
		}
		steps := [sides][]step{r.untried(onDevice, p.steps[onDevice]), r.untried(inBox, p.steps[inBox])}
		ahead := rulesFirst(steps[onDevice])
		if len(ahead) == 0 || round == maxRuleRounds {
			if err := r.carryOut(steps); err != nil {
				return err
			}
			break
		}
		if err := r.carryOut([sides][]step{onDevice: ahead}); err != nil {
			return err
		}
	}
	next := r.standing
	next.Accepted = [sides]bool{}
	r.stand(next)
	remains := r.plan()
	if all {
		r.book.forgetUnless(func(folder string) bool { return r.local.tree.at(folder) != nil || r.box.tree.at(folder) != nil })
	}
	_ = r.book.save() // what must be on disk was saved before it mattered
	r.publish(remains)
	return nil
}

// survey scans both sides until deletions have stopped coming.
func (r *run) survey(all bool) (plan, error) {
	began := time.Now()
	for waitedFor := 0; ; {
		if err := r.scan(all); err != nil {
			return plan{}, err
		}
		if err := r.settleIntents(); err != nil {
			return plan{}, err
		}
		p := r.plan()
		deletions := count(r.untried(onDevice, p.steps[onDevice]), step.deletes) + count(r.untried(inBox, p.steps[inBox]), step.deletes)
		if deletions <= waitedFor || time.Since(began) > longestDeletion {
			return p, nil
		}
		lull := deletionLull
		if deletions == 1 {
			lull = oneDeletionLull
		}
		if !timespan.Pause(r.ctx, lull) {
			return plan{}, r.ctx.Err()
		}
		// A busy watcher may lag behind the deleting, so it is trusted only where one file would pay for a long scan.
		waitedFor, all, r.box.stale = deletions, deletions > 1 || r.local.tree.entries <= smallFolder, true
	}
}

// scan looks at the device first, since that is where the rules for both sides come from.
func (r *run) scan(all bool) error {
	if err := r.local.scan(r.ctx, all, r.standing.Create[onDevice]); err != nil {
		return setback{onDevice, err}
	}
	if r.local.identity == "" {
		return r.halt(onDevice, "is missing")
	}
	if r.afterDelivery {
		r.afterDelivery, r.book.delivery, r.book.unsaved = false, false, true
	}
	return r.box.scan(r.book, r.system, all, r.standing.Create[inBox])
}

func (r *run) plan() plan {
	r.compared = compare(r.compared, [3]*entry{r.ancestor.snapshot(), r.local.tree.snapshot(), r.box.tree.snapshot()}, r.local)
	return r.compared.plan(r.local.keepsModes)
}

// untried leaves out the steps that have just failed. Whether leftovers on the device have gone costs nothing to see.
func (r *run) untried(at side, steps []step) []step {
	if len(r.failed[at]) == 0 {
		return steps
	}
	return slices.DeleteFunc(slices.Clone(steps), func(s step) bool {
		err := r.failure(at, s)
		_, blocked := errors.AsType[leftovers](err)
		return err != nil && (at == inBox || !blocked)
	})
}

// settleIntents finds out which steps of a batch that was cut off were done.
func (r *run) settleIntents() error {
	var done []edit
	for at := range side(sides) {
		for _, e := range r.ancestor.intents[at] {
			now := r.tree(at).at(e.path)
			arrived := now.Equal(e.to, false) || at == onDevice && r.local.same(now, e.to)
			if arrived && r.identity(at) == r.standing.Identity[at] && !r.ancestor.at(e.path).Equal(e.to, false) {
				done = append(done, e)
			}
		}
	}
	return r.agree(done)
}

// adoptRoots takes note of roots that have passed the guard. A new one may be a copy that is not on disk yet.
func (r *run) adoptRoots() error {
	next := r.standing
	for at := range side(sides) {
		if r.identity(at) != next.Identity[at] && r.ancestor.entries > 0 {
			if err := r.flushSide(at, nil, true); err != nil {
				return err
			}
		}
		next.Identity[at], next.Create[at] = r.identity(at), false
	}
	r.stand(next)
	return nil
}

// agree tells the ancestor of what needs no copying, once it is on both disks.
func (r *run) agree(list []edit) error {
	var made []step
	for _, e := range list {
		if e.to != nil {
			made = append(made, step{path: e.path, to: e.to})
		}
	}
	for at := range side(sides) {
		if len(made) > 0 {
			if err := r.flushSide(at, made, len(made) > maxBatchSteps); err != nil {
				return err
			}
		}
	}
	r.ancestor.agree(list)
	return nil
}

func (r *run) flushSide(at side, steps []step, all bool) (err error) {
	if at == inBox {
		for i := 0; i < len(steps) && !all; i++ {
			r.box.out.put(frameWant, message(nil).step(steps[i]).flag(false))
		}
		broken := r.box.out.send(frameWanted, message(nil).flag(all))
		if broken == nil {
			err, broken = r.box.outcome()
		}
		if broken != nil {
			return broken
		}
	} else {
		v := r.local.visit(r.ctx)
		defer v.close()
		if all {
			err = v.flushAll()
		} else {
			err = v.flush(steps, true)
		}
	}
	if err != nil {
		return setback{at, err}
	}
	return nil
}
