package audit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// longLog has a command of its own at each position, but for the last, which ends the first one's.
type longLog struct {
	audit.Head
	failAt, read uint64
}

var errPlanted = errors.New("planted")

func (*longLog) Fingerprint(context.Context, uint64) (string, error) { return "the same", nil }

func (l *longLog) Stored(_ context.Context, after, through uint64, visit func(uint64, []byte) error) (err error) {
	for position := after + 1; position <= through && err == nil; position++ {
		eventType, subject, revision := "exec.requested", position, 1
		if position == l.Position {
			eventType, subject, revision = "exec.finished", 1, 2
		}
		if position == l.failAt {
			return errPlanted
		} else if position < l.Lost[0].FirstPosition || position > l.Lost[0].LastPosition {
			l.read++
			err = visit(position, fmt.Appendf(nil, `{"position":%d,"type":%q,"subject":"exec/%d","revision":%d,"box":"a","data":{"exitCode":7}}`,
				position, eventType, subject, revision))
		}
	}
	return err
}

func TestALongLogIsHashedInStepsAndVerifiedWithinBounds(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	// The loss lies across the end of the first step, at 16,384.
	log := &longLog{Head: audit.Head{Position: 70_000, Lost: []events.LostRange{{FirstPosition: 16_380, LastPosition: 16_389}}}, failAt: 40_000}
	open := func() *audit.Notary {
		notary := audit.NewNotary(audit.Config{Log: log, KeyPath: filepath.Join(dir, "key"), Dir: dir, Now: time.Now, Logger: testrig.Quiet})
		t.Cleanup(func() { want.NoError(t, notary.Close()) })
		return notary
	}
	want.Equal(t, open().CatchUp(ctx, log.Head), errPlanted)
	log.failAt, log.read = 0, 0
	signed, err := open().Sign(ctx, func() (audit.Head, error) { return log.Head, nil })
	want.NoError(t, err)

	var out strings.Builder
	w, err := signed.Export(ctx, &out, protocol.ExportFilter{Box: "a"}, 0)
	want.NoError(t, err)
	want.Equal(t, log.read, 70_000-2*16_384)
	want.NoError(t, log.Stored(ctx, 0, log.Position, func(position uint64, stored []byte) error { return w.Add(ctx, position, stored, nil) }))
	want.NoError(t, w.Close(ctx, ""))
	report := verified(t, split(out.String()), audit.Options{})
	want.Equal(t, []any{report.Events, report.CommandCount, len(report.Commands), *report.Commands[0].ExitCode}, []any{uint64(69_990), uint64(69_989), 1000, 7})
}

// stalled is a reader of an export that takes nothing until it is released.
type stalled struct {
	entered  func()
	released chan struct{}
}

func (s stalled) Write(p []byte) (int, error) {
	s.entered()
	<-s.released
	return len(p), nil
}

func TestStalledExportsHoldUpOnlyTheirOwnActor(t *testing.T) {
	s := newServer(t)
	s.Enrol("review", events.RoleAuditor)
	server := &service.Service{Engine: s.Engine, Vault: s.vault, Audit: service.AuditParts{Notary: s.notary}}
	export := func(actor string, out io.Writer) error {
		return server.Export(t.Context(), service.Caller{Session: &service.Session{Actor: actor}}, protocol.ExportRequest{}, out)
	}
	var entered, exporting sync.WaitGroup
	outcomes, released := make([]error, service.MaxExports), make(chan struct{})
	for i := range outcomes {
		entered.Add(1)
		enter := sync.OnceFunc(entered.Done)
		exporting.Go(func() {
			defer enter()
			outcomes[i] = export("review", stalled{enter, released})
		})
	}
	entered.Wait()
	want.Code(t, export("review", io.Discard), protocol.CodeOverloaded)
	s.Must(box.Publish{Type: "meanwhile"})
	want.NoError(t, export(testrig.Actor, io.Discard))
	close(released)
	exporting.Wait()
	want.NoError(t, errors.Join(append(outcomes, export("review", io.Discard))...))
}
