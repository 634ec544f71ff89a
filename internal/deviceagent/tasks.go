package deviceagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/filesync"
	"github.com/berthworks/berth/internal/mux"
)

// staleAfter is how long after its greeting the device still takes a task, which the server then still waits for.
const staleAfter = 15 * time.Second

func (s *session) acceptTasks() {
	for room := make(chan struct{}, maxTasks); ; {
		stream, err := s.link.Accept(s.ctx)
		if err != nil {
			return
		}
		select {
		case room <- struct{}{}:
			s.work.Go(func() {
				defer func() { <-room }()
				defer stream.Close()
				s.serveTask(stream)
			})
		default:
			_ = stream.Close()
		}
	}
}

func (s *session) serveTask(stream *mux.Stream) {
	// By the wall clock, which also counts the time that the machine was suspended.
	greeted := time.Now().Round(0)
	t := &task{session: s}
	if stream.Send(struct{}{}) != nil || stream.Receive(&t.Task, mux.Small) != nil || time.Since(greeted) > staleAfter {
		return
	}
	ctx, cancel := stream.UntilHangUp(s.ctx)
	defer cancel()
	err := s.awaitOrders(ctx, t.Changed)
	if err == nil {
		s.look()
		err = t.do(ctx)
	}
	if t.reply.OK = err == nil; err != nil {
		_, t.reply.Refused = errors.AsType[refusal](err)
		t.reply.Message = wordsOf(err)
	}
	if t.Command != devicelink.TaskFlush {
		s.Logger.Info("command", "name", t.Command, "ok", t.reply.OK, "message", t.reply.Message)
	}
	t.reply.Report = s.nextReport()
	_ = stream.Send(t.reply) // a server that has given up needs none
}

// task is one that is being done. Nothing of it reaches a shell.
type task struct {
	*session
	devicelink.Task
	reply devicelink.Reply
}

func (t *task) do(ctx context.Context) error {
	switch t.Command {
	case protocol.CommandMirrorOn, protocol.CommandMirrorOff, protocol.CommandMirrorIgnore, protocol.CommandMirrorUnignore:
		return t.each(ctx, "pairing", t.tellPorts)
	case protocol.CommandSyncPause, protocol.CommandSyncResume:
		return t.eachSync(ctx, t.tellHolds)
	case protocol.CommandSyncInstall:
		return t.install()
	case protocol.CommandSyncUnpair:
		if t.reply.Message = "the pairing has ended, and its folder stays"; len(t.Pairings) == 0 {
			return errors.New("the device has no pairing with that box")
		}
		return nil
	case protocol.CommandSyncClean:
		return t.eachSync(ctx, t.clean)
	case protocol.CommandDevRestart, protocol.CommandDevRebuild, protocol.CommandDevRebuildLog:
		return t.develop(ctx)
	case devicelink.TaskFlush:
		return t.eachSync(ctx, func(ctx context.Context, p pair) (string, error) {
			return "flushed", p.withFolder(ctx, func(ctx context.Context) error { return p.folder.sync.Flush(ctx) })
		})
	case devicelink.TaskResolve:
		choice := map[string]filesync.Choice{protocol.ChoiceRefill: filesync.Refill, protocol.ChoiceAccept: filesync.Accept}
		if _, known := choice[t.Choice]; !known {
			break
		}
		return t.eachSync(ctx, func(ctx context.Context, p pair) (string, error) {
			return "resolved", p.withFolder(ctx, func(ctx context.Context) error { return p.folder.sync.Resolve(ctx, choice[t.Choice]) })
		})
	}
	return refuse("this device's berth does not know %.40q; upgrade it", t.Command)
}

func (p pair) withFolder(ctx context.Context, work func(context.Context) error) error {
	if p.folder == nil {
		return p.barred
	}
	return p.folder.during(ctx, work)
}

// each works on a copy of each pairing that the task covers. Work that has nothing to say did not apply to it.
func (t *task) each(ctx context.Context, what string, work func(context.Context, pair) (string, error)) error {
	var covered []pair
	t.mu.Lock()
	for _, id := range t.Pairings {
		if p := t.pairs[id]; p != nil {
			covered = append(covered, *p)
		}
	}
	t.mu.Unlock()
	var told []string
	for _, p := range covered {
		if outcome, err := work(ctx, p); err != nil {
			return err
		} else if outcome != "" {
			told = append(told, p.order.Label+": "+outcome)
		}
	}
	if t.reply.Message = strings.Join(told, "; "); len(told) == 0 {
		return fmt.Errorf("the device has no such %s; sync-install makes one", what)
	}
	return nil
}

func (t *task) eachSync(ctx context.Context, work func(context.Context, pair) (string, error)) error {
	return t.each(ctx, "pairing that syncs a folder", func(ctx context.Context, p pair) (string, error) {
		if p.order.Mode != events.ModeSync {
			return "", nil
		}
		return work(ctx, p)
	})
}

func (t *task) tellPorts(ctx context.Context, p pair) (string, error) {
	if p.mirror == nil {
		return "no port is mirrored, as mirroring is off", nil
	}
	select {
	case <-p.mirror.heard:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	var told []string
	for _, port := range p.mirror.ports() {
		if port.Skipped == "" {
			told = append(told, fmt.Sprintf("localhost:%d", port.Port))
		} else {
			told = append(told, fmt.Sprintf("not %d (%s)", port.Port, port.Skipped))
		}
	}
	return "mirroring " + cmp.Or(strings.Join(told, ", "), "each port that the box comes to listen on"), nil
}

func (t *task) tellHolds(_ context.Context, p pair) (string, error) {
	if len(p.order.HeldBy) == 0 {
		return "syncing", nil
	}
	return "held by " + strings.Trim(fmt.Sprint(p.order.HeldBy), "[]"), nil
}

func (t *task) clean(ctx context.Context, p pair) (string, error) {
	if isHeld(p.order.HeldBy) {
		return "", fmt.Errorf("the sync with %s is held by %s", p.order.Label, p.order.HeldBy[0])
	}
	var deleted []string
	err := p.withFolder(ctx, func(ctx context.Context) (err error) {
		deleted, err = p.folder.sync.Clean(ctx)
		return err
	})
	for _, path := range deleted {
		t.reply.Output += filepath.Join(p.folder.dir, path) + "\n"
	}
	return fmt.Sprint("ignored leftovers deleted: ", len(deleted)), err
}

// install only consents, and makes the folder. The pairing then comes with the next orders.
func (t *task) install() error {
	if t.Install == nil {
		return errors.New("the command names no pairing")
	} else if t.Install.Mode != events.ModeSync {
		t.reply.Message = "paired with " + t.Label + " in mode mirror, for its ports alone; only a box's owner can sync a folder with it"
		return nil
	}
	settings, err := t.Home.Settings()
	if err != nil {
		return refusal{err}
	}
	dir := t.Install.LocalDir
	if dir == "" && len(settings.AllowDirs) == 0 {
		return refuse("the device's owner allows no folder; `berth device set --allow-dir` adds one")
	} else if dir == "" {
		dir = filepath.Join(settings.AllowDirs[0], t.Label)
	}
	if dir, err = t.Home.admit(settings, dir); err != nil {
		return err
	}
	if err := filesync.CheckIgnore(t.Install.Ignore); err != nil {
		return err
	}
	t.reply.LocalDir, t.reply.Message = dir, fmt.Sprintf("syncing %s with %s:%s", dir, t.Label, t.Install.RemoteDir)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.Pairings) > 0 && t.pairs[t.Pairings[0]] != nil && t.pairs[t.Pairings[0]].order.Mode == events.ModeSync {
		return nil // since it has its folder, and can have no other
	}
	return os.MkdirAll(dir, 0o777)
}
