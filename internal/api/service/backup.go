package service

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/workers"
)

// BackupParts is what the service needs for backups.
type BackupParts struct {
	// AuditKey is the path of the key that signs checkpoints. There may be no such file.
	AuditKey string
}

func backupOps() []Op {
	return []Op{define(protocol.OpBoxAdopt, Command, Admins, (*Service).Adopt, "Take over a box from the server that this one was restored from")}
}

// Adopt implements protocol.OpBoxAdopt. It answers with what the box's provider says of it.
func (s *Service) Adopt(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Box, error) {
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxAdopt, request: r, command: box.Adopt(r)})
	if err != nil || answer.State != protocol.BoxUnknown {
		return answer, err
	}
	row, err := s.reach(ctx, caller, answer.ID, box.MayShow)
	if err == nil && row.Settled() {
		err = s.probe(ctx, row.Box)
	}
	if err == nil {
		row, err = s.reach(ctx, caller, answer.ID, box.MayShow)
	}
	return row.described, err
}

// noteBackup leaves a trace of who took the keys out.
type noteBackup struct{}

// Essential implements rules.Essential, since a full disk is a good time for a backup.
func (noteBackup) Essential() {}

func (noteBackup) Decide(*state.View, rules.Call) (rules.Decision, error) {
	return rules.Decision{Events: []rules.NewEvent{{Subject: engine.LogSubject, Payload: &events.LogBackupStarted{}}}}, nil
}

// backupPlan is one moment of the log, and all that it names outside itself.
type backupPlan struct {
	cut  engine.Cut
	held box.Holdings
	keys []vault.KeyFile
	// carriers are noted once, since nodes come and go.
	carriers []string
}

// Backup writes a backup, and holds up nothing however slowly that is read. A failure after the first byte is told in
// the backup itself.
func (s *Service) Backup(ctx context.Context, caller Caller, to io.Writer) error {
	if _, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: noteBackup{}}); err != nil {
		return err
	}
	if err := s.Mirror.Gather(ctx); err != nil {
		return err
	}
	plan, err := s.planBackup(ctx)
	if err != nil {
		return err
	}
	w := backup.NewWriter(to, backup.Header{
		Installation: plan.cut.Installation, Incarnation: plan.cut.Incarnation, TakenAt: s.Vault.Now().UTC(),
		Commit: plan.cut.Commit, Hash: plan.cut.Hash, Position: plan.cut.Position, Carried: plan.carriers,
	})
	if err := s.writeBackup(ctx, w, plan); err != nil {
		return w.Finish(Coded(err))
	}
	return w.Finish(nil)
}

func (s *Service) planBackup(ctx context.Context) (plan backupPlan, err error) {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	var names []string
	plan.carriers = s.Boxes.Carriers()
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		plan.cut, plan.held = engine.CutOf(v), box.HoldingsOf(v)
		// After the cut, since a key is on disk before a commit names it.
		names, err = s.Vault.Names()
		names = slices.DeleteFunc(names, func(name string) bool { return retention.IsErased(v, name) })
		return err
	})
	if err == nil {
		plan.keys, err = s.Vault.CopyKeys(names)
	}
	return plan, err
}

// writeBackup takes the log last, since it alone cannot go away meanwhile.
func (s *Service) writeBackup(ctx context.Context, w *backup.Writer, plan backupPlan) error {
	for _, key := range plan.keys {
		if err := s.Vault.BackUp(w, key); err != nil {
			return err
		}
	}
	if key, err := os.Open(s.Backups.AuditKey); !errors.Is(err, fs.ErrNotExist) {
		if err := backUpFile(w, backup.Item{Kind: backup.AuditKey}, key, err); err != nil {
			return err
		}
	}
	// Before the saved files, so that none of those is in the backup without the upload that went with it.
	for i, id := range slices.Concat(plan.held.Uploads, plan.held.Fresh) {
		archive, err := s.Boxes.ReadUpload(id)
		code, fresh := protocol.CodeOf(err), i >= len(plan.held.Uploads)
		if fresh && (code == protocol.CodeUploadNotFound || code == protocol.CodeUnavailable) {
			continue // it had not arrived in full, or it would have been gathered
		} else if code == protocol.CodeUploadNotFound {
			err = backup.Lost("it was deleted before it could be copied")
		}
		if err := backUpFile(w, backup.Item{Kind: backup.Upload, Name: id}, archive, err); err != nil {
			return err
		}
	}
	latest := map[[2]string]string{} // by node and series
	for _, saved := range plan.held.Saved {
		if !slices.Contains(plan.carriers, saved.Provider) {
			continue
		}
		if err := w.Item(backup.Item{Kind: backup.Saved, Name: saved.ID}, func(to io.Writer) error {
			err := s.exportSaved(ctx, saved, latest[[2]string{saved.Node, saved.Series}], to)
			if err == nil && saved.Series != "" {
				latest[[2]string{saved.Node, saved.Series}] = saved.ID
			}
			return err
		}); err != nil {
			return err
		}
	}
	if err := s.backUpImages(ctx, w, plan); err != nil {
		return err
	}
	return s.Engine.Copy(ctx, plan.cut, w.Commit)
}

// backUpImages takes those that saved files need, and that no registry could give again.
func (s *Service) backUpImages(ctx context.Context, w *backup.Writer, plan backupPlan) error {
	taken := map[string]bool{"": true}
	for _, saved := range plan.held.Saved {
		if saved.ID = workers.SavedImage(saved.Image); taken[saved.ID] || !slices.Contains(plan.carriers, saved.Provider) {
			continue
		}
		taken[saved.ID] = true
		if err := w.Item(backup.Item{Kind: backup.Saved, Name: saved.ID}, func(to io.Writer) error { return s.Boxes.ExportSaved(ctx, saved, "", to) }); err != nil {
			return err
		}
	}
	return nil
}

func backUpFile(w *backup.Writer, item backup.Item, file io.ReadCloser, openErr error) error {
	if openErr == nil {
		defer file.Close()
	}
	return w.Item(item, func(to io.Writer) (err error) {
		if err = openErr; err == nil {
			_, err = io.Copy(to, file)
		}
		return err
	})
}

// exportSaved asks the ledger afterwards, because saved files are neither deleted nor changed by an undeleted box until
// it has given them up. So those that it still keeps stood still.
func (s *Service) exportSaved(ctx context.Context, saved box.Saved, earlier string, to io.Writer) error {
	exportErr := s.Boxes.ExportSaved(ctx, saved, earlier, to)
	return s.Engine.Read(ctx, func(v *state.View) error {
		if row, _ := box.Snapshots.Get(v, saved.ID); row.State != box.SnapshotKept {
			return backup.Lost("it was deleted or used up while the backup was taken")
		}
		return exportErr
	})
}
