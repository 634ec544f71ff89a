package deviceagent

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/worktree/git"
)

const (
	// deliveredFile has the commit that the branch was last moved to, and which may therefore be replaced.
	deliveredFile = "delivered"
	// deliveryGap keeps a box that commits without end from having its workspace read without end.
	deliveryGap  = time.Second
	deliveryWait = time.Minute // after a failure
)

// deliverCommits keeps the branch berth/BOX of the folder's repository at the box's HEAD.
func (f *folder) deliverCommits(ctx context.Context) {
	tried, retry := "", (<-chan time.Time)(nil)
	for {
		if status := f.sync.Status(); status.Phase == "watching" && status.BoxHead != "" && status.BoxHead != tried {
			tried, retry = status.BoxHead, nil
			outcome, err := f.deliver(ctx, tried)
			if err != nil {
				outcome, retry = "not delivered: "+wordsOf(err), time.After(deliveryWait)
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
		return "", errors.New("the box's HEAD names no commit")
	}
	repository := git.User(ctx, f.dir)
	if _, err := repository.Line("rev-parse", "--git-dir"); git.NoRepository(err) {
		return "", fmt.Errorf("%s is in no git repository", f.dir)
	}
	if holder, _ := repository.Line("for-each-ref", "--count=1", "--contains="+head); holder != "" {
		return "", nil
	}
	archive := func(kind devicelink.Kind) func() (io.ReadCloser, error) {
		return func() (io.ReadCloser, error) {
			return f.session.link.Call(ctx, devicelink.Call{Kind: kind, Pairing: f.pairing})
		}
	}
	work, err := changes.Load(ctx, changes.Source{Box: f.label, Dir: f.dir, Start: archive(devicelink.Start), Workspace: archive(devicelink.Workspace)})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, work.Close()) }()
	hold, err := f.session.link.Call(ctx, devicelink.Call{Kind: devicelink.Hold, Pairing: f.pairing})
	if err != nil {
		return "", err
	}
	defer hold.Close()
	record := f.session.Home.path(pairingsDir, f.pairing, deliveredFile)
	last, _ := os.ReadFile(record) // without it, the branch only moves forward
	applied, err := work.Apply(changes.Request{Branch: "berth/" + f.label, Follow: true, Replaces: string(last)})
	if err != nil || applied.Commit == "" {
		return "", err
	}
	return fmt.Sprintf("branch %s is at %.12s", applied.Branch, applied.Commit), hostfs.WriteFile(record, []byte(applied.Commit), 0o600)
}
