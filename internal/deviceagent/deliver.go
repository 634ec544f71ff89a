package deviceagent

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/worktree/git"
)

const (
	// deliveredFile has the branch, and the commit that it was last moved to. During a move it has both commits.
	deliveredFile = "delivered"
	// deliveryGap keeps a box that commits without end from having its workspace read without end.
	deliveryGap = time.Second
	// blockedWait follows a failure that cost the server nothing. After any other, the wait doubles from deliveryGap.
	blockedWait = 10 * time.Second
)

// blocked is a failure that is found on the device, before the server is asked.
type blocked struct{ error }

// deliverCommits keeps a branch of the folder's repository at the box's HEAD.
func (f *folder) deliverCommits(ctx context.Context) {
	tried, wait, retry := "", deliveryGap, (<-chan time.Time)(nil)
	for {
		if status := f.sync.Status(); status.Phase == "watching" && status.BoxHead != "" && status.BoxHead != tried {
			tried, retry = status.BoxHead, nil
			outcome, err := f.deliver(ctx, tried)
			if err == nil {
				wait = deliveryGap
			} else if _, cheap := errors.AsType[blocked](err); cheap {
				wait = blockedWait
			} else {
				wait = min(2*wait, 24*time.Hour)
			}
			if err != nil {
				outcome, retry = "not delivered: "+wordsOf(err), time.After(wait)
			}
			if ctx.Err() == nil {
				f.tellDelivery(outcome)
			}
			if outcome != "" {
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

// deliver says where the branch is, also if there is nothing to bring: an earlier call may have been cut off before it could.
func (f *folder) deliver(ctx context.Context, head string) (outcome string, err error) {
	if _, err := hex.DecodeString(head); err != nil {
		return "", blocked{errors.New("the box's HEAD names no commit")}
	}
	repository := git.User(ctx, f.dir)
	if _, err := repository.Line("rev-parse", "--git-dir"); git.NoRepository(err) {
		return "", blocked{fmt.Errorf("%s is in no git repository", f.dir)}
	}
	record := f.session.Home.path(pairingsDir, f.pairing, deliveredFile)
	branch, last, err := f.chooseBranch(repository, record)
	if holder, _ := repository.Line("for-each-ref", "--count=1", "--contains="+head); holder != "" {
		return position(branch, last), nil
	} else if err != nil {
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
	note := func(commits ...string) error {
		return hostfs.WriteFile(record, []byte(branch+" "+strings.Join(commits, " ")), 0o600)
	}
	if err := note(last, work.Head()); err != nil {
		return "", err
	}
	applied, err := work.Apply(changes.Request{Branch: branch, Follow: true, Replaces: last})
	if err != nil {
		return "", err
	}
	crashpoint.Reach("delivery.moved")
	last = cmp.Or(applied.Commit, last)
	return position(branch, last), note(last)
}

func position(branch, commit string) string {
	if commit == "" {
		return ""
	}
	return fmt.Sprintf("branch %s is at %.12s", branch, commit)
}

// chooseBranch returns a branch that is this pairing's to move, and its commit if it exists. It leaves that of an earlier
// box with the same name alone.
func (f *folder) chooseBranch(repository git.Runner, record string) (branch, last string, _ error) {
	stored, _ := os.ReadFile(record) // there is none before the first delivery
	branch, ours, _ := strings.Cut(string(stored), " ")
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
	tip, checkout := look()
	switch {
	case tip != "" && !slices.Contains(strings.Fields(ours), tip):
		return "", "", blocked{fmt.Errorf("branch %s has been moved by someone else; rename or delete it", branch)}
	case checkout != "":
		return branch, tip, blocked{fmt.Errorf("branch %s is checked out in %s; switch to another there", branch, checkout)}
	}
	return branch, tip, nil
}
