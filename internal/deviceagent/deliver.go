package deviceagent

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/worktree/git"
)

const (
	// deliveredFile has the branch, and the commit that it was last moved to.
	deliveredFile = "delivered"
	// deliveryGap keeps a box that commits without end from having its workspace read without end.
	deliveryGap = time.Second
	// deliveryWait is the first after a failure. It doubles, unless the failure cost the server nothing.
	deliveryWait = 10 * time.Second
)

// blocked is a failure that is found on the device, before the server is asked.
type blocked struct{ error }

// deliverCommits keeps a branch of the folder's repository at the box's HEAD.
func (f *folder) deliverCommits(ctx context.Context) {
	tried, wait, retry := "", deliveryWait, (<-chan time.Time)(nil)
	for {
		if status := f.sync.Status(); status.Phase == "watching" && status.BoxHead != "" && status.BoxHead != tried {
			tried, retry = status.BoxHead, nil
			outcome, err := f.deliver(ctx, tried)
			if _, cheap := errors.AsType[blocked](err); err == nil || cheap {
				wait = deliveryWait
			} else {
				wait = min(2*wait, 24*time.Hour)
			}
			if err != nil {
				outcome, retry = "not delivered: "+wordsOf(err), time.After(wait)
			}
			if outcome != "" && ctx.Err() == nil {
				f.tellDelivery(outcome)
				rest(ctx, deliveryGap, nil)
			}
		}
		select {
		case <-f.moved:
		case <-retry:
			tried = ""
		case <-ctx.Done():
			return
		}
	}
}

func (f *folder) tellDelivery(outcome string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.delivered = outcome
	poke(f.session.changes)
}

// deliver returns nothing for a commit that the repository has already.
func (f *folder) deliver(ctx context.Context, head string) (outcome string, err error) {
	if _, err := hex.DecodeString(head); err != nil {
		return "", blocked{errors.New("the box's HEAD names no commit")}
	}
	repository := git.User(ctx, f.dir)
	if _, err := repository.Line("rev-parse", "--git-dir"); git.NoRepository(err) {
		return "", blocked{fmt.Errorf("%s is in no git repository", f.dir)}
	}
	if holder, _ := repository.Line("for-each-ref", "--count=1", "--contains="+head); holder != "" {
		return "", nil
	}
	record := f.session.Home.path(pairingsDir, f.pairing, deliveredFile)
	branch, last, err := f.chooseBranch(repository, record)
	if err != nil {
		return "", err
	}
	archive := func(kind devicelink.Kind) func() (io.ReadCloser, error) {
		return func() (io.ReadCloser, error) {
			return devicelink.Call{Kind: kind, Pairing: f.pairing}.Open(ctx, f.session.link)
		}
	}
	work, err := changes.Load(ctx, changes.Source{Box: f.label, Dir: f.dir, Start: archive(devicelink.Start), Workspace: archive(devicelink.Workspace)})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, work.Close()) }()
	hold, err := devicelink.Call{Kind: devicelink.Hold, Pairing: f.pairing}.Open(ctx, f.session.link)
	if err != nil {
		return "", err
	}
	defer hold.Close()
	applied, err := work.Apply(changes.Request{Branch: branch, Follow: true, Replaces: last})
	if err != nil || applied.Commit == "" {
		return "", err
	}
	return fmt.Sprintf("branch %s is at %.12s", branch, applied.Commit), hostfs.WriteFile(record, []byte(branch+" "+applied.Commit), 0o600)
}

// chooseBranch returns a branch that is this pairing's to move. It leaves that of an earlier box with the same name alone.
func (f *folder) chooseBranch(repository git.Runner, record string) (branch, last string, _ error) {
	stored, _ := os.ReadFile(record) // there is none before the first delivery
	branch, last, _ = strings.Cut(string(stored), " ")
	look := func() (tip, checkout string) {
		found, _ := repository.Line("for-each-ref", "--format=%(objectname) %(worktreepath)", "refs/heads/"+branch)
		tip, checkout, _ = strings.Cut(found, " ")
		return tip, checkout
	}
	if branch == "" {
		branch = "berth-sync/" + f.label
		if tip, _ := look(); tip != "" {
			branch += "-" + f.pairing[:6]
		}
	}
	switch tip, checkout := look(); {
	case checkout != "":
		return "", "", blocked{fmt.Errorf("branch %s is checked out in %s; switch to another there", branch, checkout)}
	case tip != "" && tip != last:
		return "", "", blocked{fmt.Errorf("branch %s has been moved by someone else; rename or delete it", branch)}
	}
	return branch, last, nil
}
