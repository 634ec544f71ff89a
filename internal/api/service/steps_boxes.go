package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
)

const (
	artifactSide = "artifact"
	maxArtifact  = 64 << 20
	// cancelledWait outlasts a cancelled command's grace, unless its box is frozen or silent.
	cancelledWait = 5 * time.Second
)

// needBox returns the id of the run's box with a name, once that has booted.
func (w *stepWork) needBox(ctx context.Context, name string) (string, error) {
	if earlier, held := w.Place.Run.Box(name); !held {
		add, err := w.planBox(ctx, name, earlier)
		if err == nil {
			err = w.give(ctx, add)
		}
		if protocol.CodeOf(err) == protocol.CodeUploadNotFound && w.Place.Run.Round > 0 {
			err = protocol.Errorf(protocol.CodeUploadNotFound, "start another run with `berth workflow run`", "the folder that box %s copies is no longer kept", name)
		}
		if _, held := w.Place.Run.Box(name); err != nil && !held {
			return "", err
		}
	}
	held, _ := w.Place.Run.Box(name)
	if err := w.awaitBooted(ctx, held.Box); err != nil || w.Place.Run.Stop == nil && w.Place.Run.Round == 0 {
		return held.Box, err
	}
	return held.Box, w.awaitCancelled(ctx, held.Box)
}

// awaitCancelled keeps finally, or a retry, from working beside a command that is still in its grace after SIGTERM.
func (w *stepWork) awaitCancelled(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, cancelledWait)
	defer cancel()
	err := w.Engine.Await(ctx, engine.BoxScope(id), func(v *state.View) (bool, error) {
		row, _ := box.Boxes.Get(v, id)
		return !slices.ContainsFunc(row.Execs, func(id string) bool {
			exec, _ := box.Execs.Get(v, id)
			return exec.Cancel != nil && exec.Result == nil
		}), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// planBox brings back the box of an earlier round if it can, since the steps that succeeded have left their work there.
func (w *stepWork) planBox(ctx context.Context, name string, earlier workflow.Held) (workflow.AddBox, error) {
	add := workflow.AddBox{Job: w.job, RunBoxAdded: earlier.RunBoxAdded}
	if earlier.Box != "" && !earlier.Used {
		row, err := w.awaitBox(ctx, earlier.Box, func(b seenBox) bool {
			return b.State != protocol.BoxRemoving && b.Closing != events.TeardownDestroy || b.Error != nil && b.Leaving()
		})
		if add.Command = w.attach(row.ID); row.described.RestorePoint != "" && row.Leaving() {
			add.Command = box.Undelete{Box: row.ID}
			return add, err
		} else if err != nil || !row.Leaving() {
			return add, err
		}
	}
	use, declared := w.Definition.Boxes[name]
	if add.Name, add.Used = name, use != ""; !declared {
		return add, protocol.Errorf(protocol.CodeBoxNotFound, "see that the step which forks it comes first, and has succeeded", "the run has no box %s", name)
	} else if add.Used {
		err := w.render(ctx, &use)
		var row seenBox
		if err == nil {
			row, err = w.reach(ctx, w.owner, use, box.MayAttach)
		}
		add.Box, add.Command = row.ID, w.attach(row.ID)
		return add, err
	}
	private, err := w.private()
	if err != nil {
		return add, err
	}
	boot, err := w.prepareBoot(w.owner, w.Definition.Node, private.Boots[name])
	add.Box, add.Command = boot.ID, boot
	return add, err
}

func (w *stepWork) attach(id string) box.Attach {
	return box.Attach{Box: id, Holder: w.Place.Run.Holder()}
}

// snapshotOf returns the one snapshot that an attempt takes.
func (w *stepWork) snapshotOf(ctx context.Context, take box.TakeSnapshot) (string, error) {
	if take.ID = ident.New(); w.Attempt.Launched.Snapshot == "" {
		if err := w.give(ctx, workflow.Launch{Job: w.job, Record: events.StepLaunched{Snapshot: take.ID}, Command: take}); err != nil {
			return "", err
		}
	}
	return w.Attempt.Launched.Snapshot, w.awaitSaved(ctx, w.Attempt.Launched.Snapshot)
}

func (w *stepWork) keepSnapshot(ctx context.Context, in string) error {
	r := protocol.SnapshotRequest{Box: in, Name: w.Step.Snapshot.Name}
	if err := w.render(ctx, &r.Name); err != nil {
		return err
	}
	id, err := w.snapshotOf(ctx, box.TakeSnapshot{Request: r})
	return cmp.Or(err, w.output(map[string]any{"id": id, "name": r.Name}))
}

func (w *stepWork) planFork(ctx context.Context, in string) (box.Fork, error) {
	snapshot, err := w.snapshotOf(ctx, box.TakeSnapshot{Request: protocol.SnapshotRequest{Box: in}, Fork: &protocol.ForkRequest{Box: in}})
	return box.Fork{ID: ident.New(), Snapshot: snapshot}, err
}

func (w *stepWork) fork(ctx context.Context, in string) error {
	if _, held := w.Place.Run.Box(w.Step.Fork); !held {
		fork, err := w.planFork(ctx, in)
		if err == nil {
			err = w.give(ctx, workflow.AddBox{Job: w.job, RunBoxAdded: events.RunBoxAdded{Name: w.Step.Fork, Box: fork.ID}, Command: fork})
		}
		if err != nil {
			return err
		}
	}
	id, err := w.needBox(ctx, w.Step.Fork)
	return cmp.Or(err, w.output(map[string]any{"box": id}))
}

func (w *stepWork) isolate(ctx context.Context, in string) (string, error) {
	if w.Attempt.Launched.Fork == "" {
		fork, err := w.planFork(ctx, in)
		if err == nil {
			err = w.give(ctx, workflow.Launch{Job: w.job, Record: events.StepLaunched{Fork: fork.ID}, Command: fork})
		}
		if protocol.CodeOf(err) == protocol.CodeQuotaExceeded {
			return "", crowdedOut{err} // the forks of earlier attempts count until they have been removed
		} else if err != nil {
			return "", err
		}
	}
	return w.Attempt.Launched.Fork, w.awaitBooted(ctx, w.Attempt.Launched.Fork)
}

// side is one of a copy. Box is empty for an artifact, whose name is then the Path.
func (w *stepWork) side(ctx context.Context, text string) (at protocol.PathRequest, err error) {
	name, rest, _ := strings.Cut(text, ":")
	if err = w.render(ctx, &rest); err == nil && name != artifactSide {
		at.Box, err = w.needBox(ctx, name)
	} else if err == nil && (rest == "" || box.CheckName(rest) != nil) {
		err = protocol.Errorf(protocol.CodeExpressionFailed, "use up to 63 letters, digits, _, . and -", "%.70q cannot be the name of an artifact", rest)
	}
	at.Path = cmp.Or(rest, ".")
	return at, err
}

// copy may be repeated after a crash, and then writes the same files again.
func (w *stepWork) copy(ctx context.Context, _ string) error {
	from, err := w.side(ctx, w.Step.Copy.From)
	if err != nil {
		return err
	}
	to, err := w.side(ctx, w.Step.Copy.To)
	if err != nil {
		return err
	}
	if from.Box == "" {
		artifact, content, err := w.openArtifact(ctx, w.owner.Actor, w.Place.Run.ID, from.Path)
		if err != nil {
			return err
		}
		defer content.Close()
		if !artifact.Tree {
			to.Path = w.placeForFile(ctx, to, from.Path)
		}
		_, err = w.Upload(ctx, w.owner, Transfer{PathRequest: to, Tree: artifact.Tree, Mode: artifact.Mode}, content)
		return err
	}
	info, err := w.Stat(ctx, w.owner, from)
	if err != nil {
		return err
	}
	source := Transfer{PathRequest: from, Tree: info.Kind == protocol.FileFolder, Mode: info.Mode}
	if to.Box != "" && !source.Tree {
		to.Path = w.placeForFile(ctx, to, from.Path)
	}
	content, sink := io.Pipe()
	read := make(chan error, 1)
	go func() {
		err := w.Download(ctx, w.owner, source, sink)
		read <- err
		_ = sink.CloseWithError(err)
	}()
	if to.Box == "" {
		err = w.keepArtifact(to.Path, source, content)
	} else {
		_, err = w.Upload(ctx, w.owner, Transfer{PathRequest: to, Tree: source.Tree, Mode: source.Mode}, content)
	}
	select {
	case failure := <-read: // which comes before its effect on the other side
		return cmp.Or(failure, err)
	default:
		_ = content.Close()
		return cmp.Or(err, <-read)
	}
}

// placeForFile puts a file inside a folder that is named as its destination, as berth cp does.
func (w *stepWork) placeForFile(ctx context.Context, to protocol.PathRequest, source string) string {
	// What keeps it from looking will fail the copy too.
	if existing, _ := w.Stat(ctx, w.owner, to); existing.Kind == protocol.FileFolder || strings.HasSuffix(to.Path, "/") {
		return path.Join(to.Path, path.Base(source))
	}
	return to.Path
}

func (w *stepWork) keepArtifact(name string, source Transfer, from io.Reader) error {
	sealed, err := w.Vault.SealOutput(w.owner.Actor, &artifactReader{from: from})
	if err == nil {
		w.ending.Artifact = &events.Artifact{Name: name, Tree: source.Tree, Mode: source.Mode, Content: sealed}
	}
	return err
}

// artifactReader fails once it has given more than an artifact may have.
type artifactReader struct {
	from  io.Reader
	given int
}

func (r *artifactReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if r.given += n; r.given > maxArtifact {
		return 0, protocol.Errorf(protocol.CodeRequestTooLarge, "copy it straight to the other box, or take a snapshot", "an artifact may have %d MiB", maxArtifact>>20)
	}
	return n, err
}
