package berth

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/logstore"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/all"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

// maxKeyFile bounds a key in a backup, which a server reads into memory.
const maxKeyFile = 64 << 10

// builder is the backup.Sink that makes a home. Nothing in it is flushed.
type builder struct {
	ctx   context.Context
	at    home.Dir
	log   logstore.Loader
	boxes *workers.Host
}

func localBoxes(at home.Dir) (*workers.Host, error) {
	local, err := workers.Local(at.Path(home.Local), string(at), nil)
	if err != nil {
		return nil, err
	}
	return workers.NewHost(workers.HostConfig{Providers: []provider.Provider{local}}), nil
}

// build makes a home of a backup, in a folder that does not exist.
func build(ctx context.Context, at home.Dir, from *backup.Reader) (report protocol.Restored, err error) {
	quiet := slog.New(slog.DiscardHandler)
	boxes, err := localBoxes(at)
	if err != nil {
		return report, err
	}
	defer boxes.Close()
	log, err := logstore.Open(ctx, logstore.Config{Dir: at.Path(home.Log), Unsynced: true, OnDiskFull: func() {}, Logger: quiet})
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	report.Backup, err = from.Drain(&builder{ctx, at, logstore.Loader{Store: log, Last: from.Header.Commit}, boxes})
	if err != nil {
		return report, err
	}
	crashpoint.Reach("restore.unpacked")

	store, err := projections.Open(at.Path(home.Projections), quiet, func() {})
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	var missing []string
	for _, item := range report.Backup.Missing {
		if item.Kind == string(backup.Saved) {
			missing = append(missing, item.Name)
		}
	}
	config := engine.Config{Log: log, Store: store, Rules: all.Sets(), Node: firstNode, AnchorPath: at.Path(home.Anchor)}
	restored := &events.LogRestored{From: from.Header.Incarnation, TakenAt: from.Header.TakenAt, Carried: from.Header.Carried}
	status, err := engine.Reincarnate(ctx, config, restored, func(v *state.View) (drafts []rules.NewEvent) {
		drafts, report.UnknownBoxes = box.Disown(v, firstNode, missing)
		return append(drafts, workflow.Disown(v)...)
	})
	report.Incarnation = status.Incarnation
	return report, err
}

// demolish deletes what build has begun in a part of a home.
func demolish(at home.Dir, part string) error {
	if at.Remove(part) == nil {
		return nil
	}
	// The files of a box's other users need the provider's help.
	boxes, err := localBoxes(home.Dir(at.Path(part)))
	if err != nil {
		return err
	}
	defer boxes.Close()
	return errors.Join(boxes.DeleteImported(context.Background(), ""), at.Remove(part))
}

func (b *builder) Commit(number uint64, stored []byte) error { return b.log.Add(b.ctx, number, stored) }

// partOf returns the file in which a home keeps an item, if it is one file.
func partOf(item backup.Item) string {
	switch item.Kind {
	case backup.Key:
		return home.Keys + "/" + item.Name
	case backup.Blob:
		return home.Blobs + "/" + item.Name
	case backup.AuditKey:
		return home.AuditKey
	case backup.Upload:
		return home.Uploads + "/" + workers.UploadFile(item.Name)
	}
	return ""
}

func (b *builder) Item(item backup.Item, content io.Reader) error {
	switch {
	case b.ctx.Err() != nil:
		return b.ctx.Err()
	case item.Kind == backup.Saved:
		return b.boxes.ImportSaved(b.ctx, item.Name, content)
	case partOf(item) == "":
		return nil
	}
	path := b.at.Path(partOf(item))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return backup.Damaged("it holds the %s %s twice", item.Kind, item.Name)
	} else if err != nil {
		return err
	}
	size, err := io.Copy(file, content)
	if size > maxKeyFile && (item.Kind == backup.Key || item.Kind == backup.AuditKey) {
		err = backup.Damaged("it holds a key of %d bytes", size)
	}
	return errors.Join(err, file.Close())
}

func (b *builder) Void(item backup.Item) error {
	switch {
	case item.Kind == backup.Saved:
		return b.boxes.DeleteImported(b.ctx, item.Name)
	case partOf(item) == "":
		return nil
	}
	return b.at.Remove(partOf(item))
}
