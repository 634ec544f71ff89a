package berth_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/rebuild"
	"github.com/berthworks/berth/internal/want"
)

func ofBox(box string) protocol.ExportRequest {
	return protocol.ExportRequest{ExportFilter: protocol.ExportFilter{Box: box}}
}

func (n *node) exported(r protocol.ExportRequest) []byte {
	n.t.Helper()
	content, err := n.Export(n.ctx, r)
	want.NoError(n.t, err)
	defer content.Close()
	export, err := io.ReadAll(content)
	want.NoError(n.t, err)
	return export
}

func (n *node) auditKey() *audit.Key {
	n.t.Helper()
	answer, err := n.AuditKey(n.ctx)
	want.NoError(n.t, err)
	key, err := audit.ParseKey(answer.Key)
	want.NoError(n.t, err)
	return key
}

// verified also wants the export to extend another, unless that is nil.
func (n *node) verified(export, earlier []byte) audit.Report {
	n.t.Helper()
	options := audit.Options{Key: n.auditKey()}
	if earlier != nil {
		options.Extends = checkpointOf(n.t, earlier)
	}
	report, err := audit.Verify(bytes.NewReader(export), options)
	want.NoError(n.t, err)
	return report
}

func checkpointOf(t *testing.T, export []byte) *audit.Checkpoint {
	t.Helper()
	checkpoint, err := audit.ReadCheckpoint(bytes.NewReader(export))
	want.NoError(t, err)
	return checkpoint
}

func wantEqualReplay(t *testing.T, export []byte) []protocol.Box {
	t.Helper()
	replay, err := rebuild.From(bytes.NewReader(export), nil)
	want.NoError(t, err)
	want.Equal(t, replay.Equal, true)
	return replay.Boxes
}

func commandsIn(report audit.Report) (lines []string) {
	for _, command := range report.Commands {
		lines = append(lines, command.Actor+": "+strings.Join(command.Args, " "))
	}
	return lines
}

func TestAReceiptHasTheCommandLinesThatItsReaderMaySee(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	owner, guest := n.with(n.enrol("owner", events.RoleMember)), n.with(n.enrol("guest", events.RoleMember))
	owner.boot(protocol.BootRequest{Name: "dev"})
	_, err := owner.Share(n.ctx, protocol.ShareRequest{Box: "dev", Principal: "guest"})
	want.NoError(t, err)
	long := "true <&-; : é\u2028" + strings.Repeat("x", 20_000) // which is sealed in a blob
	owner.sh("dev", long)
	guest.sh("dev", "echo guest")

	before := owner.exported(ofBox("dev"))
	want.Equal(t, commandsIn(n.verified(before, nil)), []string{"owner: sh -c " + long, "guest: sh -c echo guest"})
	want.Equal(t, commandsIn(n.verified(guest.exported(ofBox("dev")), nil)), []string{"owner: ", "guest: sh -c echo guest"})
	sealed := ofBox("dev")
	sealed.Sealed = true
	for _, r := range []protocol.ExportRequest{sealed, {}} {
		want.Equal(t, bytes.Contains(n.exported(r), []byte("echo guest")), false)
	}

	n.erase(protocol.EraseRequest{Classes: everyClass})
	r := ofBox("dev")
	r.Extends = checkpointOf(t, before).Position()
	want.Equal(t, commandsIn(n.verified(owner.exported(r), before)), []string{"owner: ", "guest: "})
	want.Equal(t, n.verified(before, nil).ProvenCommands, 2)
}

func TestAnExportHasWhatItsFilterChoosesAndReplaysToTheLedgerOfItsEnd(t *testing.T) {
	t.Parallel()
	var clock skippingClock
	n := startNode(t, berth.Config{}.WithClock(clock.now))
	var moments []time.Time
	var ids []string
	must := func(_ any, err error) {
		t.Helper()
		want.NoError(t, err)
		clock.skip(2 * time.Millisecond)
		moments = append(moments, clock.now())
		clock.skip(2 * time.Millisecond)
	}
	for _, name := range []string{"a", "b"} {
		ids = append(ids, n.boot(protocol.BootRequest{Name: name, Holder: "h"}).ID)
		must(n.Run(n.ctx, shell(name, "touch work")))
	}
	must(n.Publish(n.ctx, protocol.PublishRequest{Type: "decoy", Box: "b", Data: []byte(`{"box":"` + ids[0] + `","commitment":1}`)}))
	must(n.StartExec(n.ctx, shell("b", "sleep 600")))
	must(n.Pause(n.ctx, "a"))
	fork, err := n.Fork(n.ctx, protocol.ForkRequest{Box: "a", Name: "c"})
	must(fork, err)
	must(n.Remove(n.ctx, protocol.RemoveRequest{Box: "a", Force: true}))
	must(n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "a", Name: "again"}))

	for _, box := range []string{"", ids[0], ids[1], fork.ID} {
		for _, until := range append(moments, time.Time{}) {
			for _, since := range []time.Time{{}, moments[0]} {
				export := n.exported(protocol.ExportRequest{ExportFilter: protocol.ExportFilter{Box: box, Since: since, Until: until}})
				var got []events.Event
				report, err := audit.Verify(bytes.NewReader(export), audit.Options{Visit: func(event *events.Event) error {
					got = append(got, *event)
					return nil
				}})
				want.NoError(t, err)
				listed := slices.DeleteFunc(n.events(protocol.EventsRequest{Box: box, Since: since, Until: until}),
					func(event protocol.Event) bool { return event.Position > report.Position })
				want.Equal(t, slices.EqualFunc(got, listed, func(a events.Event, b protocol.Event) bool { return a.ID == b.ID }), true)
				if since.IsZero() {
					wantEqualReplay(t, export)
				}
			}
		}
	}
	var names []string
	for _, box := range wantEqualReplay(t, n.exported(protocol.ExportRequest{})) {
		names = append(names, box.Name)
	}
	want.Equal(t, names, []string{"again", "b", "c"})
}

func TestExportsUnderWritesEachExtendTheLast(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	ctx, stop := context.WithCancel(n.ctx)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	wrote := make(chan struct{}, 64)
	for _, holder := range []string{"a", "b", "c"} {
		writers.Go(func() {
			// Each changes the ledger, whose digest must be of the checkpoint's very position.
			for ctx.Err() == nil {
				_, _ = n.Attach(ctx, protocol.AttachRequest{Box: "dev", Holder: holder})
				_, _ = n.Detach(ctx, protocol.DetachRequest{Box: "dev", Holder: holder})
				select {
				case wrote <- struct{}{}: // or a slow export would meet an ever longer log
				case <-ctx.Done():
				}
			}
		})
	}
	_, err := n.Attach(n.ctx, protocol.AttachRequest{Box: "dev", Holder: "stays"})
	want.NoError(t, err)
	// Parallel subtests would wait for their turn behind other tests.
	var exporters sync.WaitGroup
	defer exporters.Wait()
	for _, r := range []protocol.ExportRequest{{}, ofBox("dev")} {
		exporters.Go(func() {
			t.Run(r.Box, func(t *testing.T) {
				n := *n
				n.t = t
				earlier := n.exported(r)
				for range 8 {
					for range 16 {
						arrival(&n, wrote)
					}
					r.Extends = checkpointOf(t, earlier).Position()
					later := n.exported(r)
					n.verified(later, earlier)
					wantEqualReplay(t, later)
					earlier = later
				}
			})
		})
	}
}

func TestTheKeyOutlivesARestartAndIsNeverReplacedUnasked(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	dir := home.Dir(n.config.Home)
	if _, err := os.Stat(dir.Path(home.Audit)); err == nil {
		t.Fatal("the tree was written before anyone asked")
	}
	key, first := n.auditKey().String(), n.exported(protocol.ExportRequest{})
	want.Equal(t, n.verified(n.exported(protocol.ExportRequest{}), first).Position, checkpointOf(t, first).Position())
	private, err := os.ReadFile(dir.Path(home.AuditKey))
	want.NoError(t, err)

	n.stop()
	want.NoError(t, os.WriteFile(dir.Path(home.AuditKey), private[:len(private)/2], 0o600))
	n.start()
	_, err = n.Export(n.ctx, protocol.ExportRequest{})
	want.Contains(t, want.Code(t, err, protocol.CodeHomeUnusable).Message, filepath.Base(home.AuditKey))
	want.NoError(t, os.WriteFile(dir.Path(home.AuditKey), private, 0o600))
	want.Equal(t, n.auditKey().String(), key)
	n.verified(n.exported(protocol.ExportRequest{}), first)
}

func TestAnExportRefusesAQueryThatItDoesNotUnderstand(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	for _, query := range []string{
		"bx=dev", "box=", "box=a&box=b", "since=yesterday", "sealed=please", "extends=-1", "box=%zz", "until=9999-12-31T23:59:59-12:00",
		"since=2030-01-02T00:00:00Z&until=2030-01-01T00:00:00Z",
	} {
		_, answer := n.request(http.MethodGet, protocol.RouteAudit+"?"+query, n.token(), nil)
		wantFailure(t, answer, protocol.CodeInvalidRequest)
	}
	_, err := n.Export(n.ctx, protocol.ExportRequest{Extends: 1 << 63})
	want.Code(t, err, protocol.CodeHistoryDiffers)
}

func TestARestoredCopyExtendsOnlyTheCheckpointsFromBeforeItsBackup(t *testing.T) {
	t.Parallel()
	original := startNode(t, berth.Config{})
	original.boot(protocol.BootRequest{Name: "dev", Holder: "h"})
	original.sh("dev", "true")
	before := original.exported(protocol.ExportRequest{})
	file, _ := original.backUp()
	original.sh("dev", "true")
	after := original.exported(protocol.ExportRequest{})

	restored, _ := restoredNode(t, berth.Config{}, file)
	whole, receipt := restored.exported(protocol.ExportRequest{}), restored.exported(ofBox("dev"))
	original.verified(whole, before)
	want.Equal(t, commandsIn(original.verified(receipt, nil)), []string{"admin: sh -c true"})
	_, err := audit.Verify(bytes.NewReader(whole), audit.Options{Extends: checkpointOf(t, after)})
	want.Code(t, err, protocol.CodeHistoryDiffers)
	for _, export := range [][]byte{whole, receipt} {
		want.Equal(t, wantEqualReplay(t, export)[0].State, "unknown")
	}
}
