package berth

import (
	"context"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/timespan"
)

// The audit tree is grown when someone asks for a proof. So that nobody waits long for that, it is also grown whenever a
// look finds that the log has gone on by treeLag events.
const (
	treeInterval = time.Minute
	treeLag      = 50_000
)

// auditedLog is the engine as an audit.Log.
type auditedLog struct{ *engine.Engine }

func (l auditedLog) Stored(ctx context.Context, after, through uint64, visit func(uint64, []byte) error) error {
	return l.Engine.Stored(ctx, engine.Filter{After: after}, through, visit)
}

func (t *term) startAudit(startCtx context.Context) error {
	head, err := t.auditHead(startCtx)
	if err != nil {
		return err
	}
	notary := audit.NewNotary(audit.Config{
		Log: auditedLog{t.service.Engine}, Installation: head.Installation,
		KeyPath: t.home.Path(home.AuditKey), Dir: t.home.Path(home.Audit), Now: t.config.now, Logger: t.config.Logger,
		Mirror: t.files,
	})
	t.service.Audit = service.AuditParts{Notary: notary}
	// Boxes do not need the key, so only those who ask for a signature are refused.
	if _, err := notary.Key(); err != nil {
		t.config.Logger.Warn("nothing can be signed for an audit", "error", err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(startCtx))
	var growing sync.WaitGroup
	growing.Go(func() { t.growTree(ctx, notary) })
	t.onClose(func() error {
		cancel()
		growing.Wait()
		return notary.Close()
	})
	return nil
}

func (t *term) auditHead(ctx context.Context) (head audit.Head, err error) {
	err = t.service.Engine.ReadLocal(ctx, func(v *state.View) error {
		head = service.AuditHead(v)
		return nil
	})
	return head, err
}

func (t *term) growTree(ctx context.Context, notary *audit.Notary) {
	for tried := uint64(0); timespan.Pause(ctx, treeInterval); {
		head, err := t.auditHead(ctx)
		if err == nil && head.Position >= tried+treeLag && t.reserve.Check() == nil {
			tried, err = head.Position, notary.CatchUp(ctx, head)
		}
		if err != nil && ctx.Err() == nil {
			t.config.Logger.Warn("the audit tree could not be brought up to date", "error", err)
		}
	}
}
