package audit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rebuild"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func attach(id string) box.Attach { return box.Attach{Box: id, Holder: "h"} }

func (s *server) records() []engine.Record {
	records, err := s.Config.Log.Read(s.t.Context(), 1, 1000)
	want.NoError(s.t, err)
	return records
}

// wantTrueRoot works the root out from the log's commits with tlog alone.
func (s *server) wantTrueRoot(lines []string) {
	s.t.Helper()
	var leaves [][]byte
	for _, record := range s.records() {
		var commit struct {
			Loss   *events.Loss
			Events []json.RawMessage
		}
		want.NoError(s.t, json.Unmarshal(record.Stored, &commit))
		for commit.Loss != nil && uint64(len(leaves)) < commit.Loss.ThroughPosition {
			leaves = append(leaves, []byte("berth: lost event"))
		}
		for _, event := range commit.Events {
			leaves = append(leaves, event)
		}
	}
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for i, leaf := range leaves {
		more, err := tlog.StoredHashes(int64(i), leaf, reader)
		want.NoError(s.t, err)
		stored = append(stored, more...)
	}
	root, err := tlog.TreeHash(int64(len(leaves)), reader)
	want.NoError(s.t, err)
	want.Contains(s.t, lines[0], fmt.Sprintf(`\n%d\n%s\n`, len(leaves), root))
	verified(s.t, lines, audit.Options{Key: s.key()})
}

func TestEachSizeOfTreeHasTheTrueRootAndExtendsAllBefore(t *testing.T) {
	s := newServer(t)
	var earlier []*audit.Checkpoint
	for range 34 {
		lines := s.export(protocol.ExportRequest{})
		s.wantTrueRoot(lines)
		earlier = append(earlier, checkpointOf(t, lines))
		signed := s.sign()
		for _, old := range earlier {
			answer, err := signed.Checkpoint(t.Context(), old.Position())
			want.NoError(t, err)
			want.NoError(t, audit.CheckExtends(answer, old))
			verified(t, lines, audit.Options{Extends: old})
		}
		// One hash for each leaf but the first, however deep the tree.
		want.Equal(t, strings.Count(strings.Join(lines[2:len(lines)-1], ""), `="`), len(earlier)-1)
		s.Must(box.Publish{Type: "tick"})
	}
}

func TestARestartReadsOnlyWhatTheTreeLacks(t *testing.T) {
	s := newServer(t)
	s.work(2)
	s.sign()
	s.Must(box.Publish{Type: "tick"})
	s.reopen()
	s.wantTrueRoot(s.export(protocol.ExportRequest{}))
	want.Equal(t, s.read, 1)
}

func TestNoDamageToTheTreeChangesAnExport(t *testing.T) {
	s := newServer(t)
	s.work(2)
	whole, receipt := protocol.ExportRequest{}, ofBox("a")
	receipt.Extends = 5
	wanted := [][]string{s.export(whole), s.export(receipt)}
	s.wantTrueRoot(wanted[0])
	sound, err := os.ReadFile(s.treePath())
	want.NoError(t, err)

	other := newServer(t)
	other.work(2)
	private, _ := os.ReadFile(s.keyPath())
	want.NoError(t, os.WriteFile(other.keyPath(), private, 0o600))
	other.sign()
	foreign, _ := os.ReadFile(other.treePath())
	damaged := [][]byte{foreign, bytes.Repeat([]byte{0xff}, len(sound)), make([]byte, len(sound)), append(slices.Clone(sound), "torn"...)}
	for offset := 7; offset < len(sound); offset += tlog.HashSize {
		flipped := slices.Clone(sound)
		flipped[offset] ^= 1
		damaged = append(damaged, flipped, sound[:offset])
	}
	for i, content := range damaged {
		for _, restart := range []bool{true, false} {
			want.NoError(t, os.WriteFile(s.treePath(), content, 0o600))
			if restart {
				s.reopen()
			}
			if i%2 == 0 { // so that each kind of proof is the first to meet some damage
				want.Equal(t, s.export(receipt), wanted[1])
			}
			want.Equal(t, [][]string{s.export(whole), s.export(receipt)}, wanted)
		}
	}
	want.NoError(t, s.notary.Close())
	s.notary = nil
	want.NoError(t, os.RemoveAll(filepath.Dir(s.treePath())))
	s.reopen()
	want.Equal(t, s.export(whole), wanted[0])
}

// successor has the server's key and tree, and a log that was mended from those records.
func (s *server) successor(records []engine.Record, reached engine.Status) (*server, []events.LostRange) {
	rig := testrig.On(s.t, testrig.NewLog(s.t))
	remains := engine.Remains{Reached: reached, Salvage: func(found func(engine.Record) error) (last uint64, err error) {
		for _, record := range records {
			last = record.Number
			want.NoError(s.t, found(record))
		}
		return last, nil
	}}
	mended, err := engine.Mend(s.t.Context(), remains, filepath.Join(rig.Dir, "none"), rig.Config.Log, rig.Config.AnchorPath)
	want.NoError(s.t, err)
	rig.Clock.Advance(time.Minute)
	rig.Start()
	dir := filepath.Join(s.t.TempDir(), "home")
	want.NoError(s.t, os.CopyFS(dir, os.DirFS(s.dir)))
	return serverOn(s.t, rig, dir), mended.Lost
}

func TestEveryExportOfARepairedLogReportsTheLoss(t *testing.T) {
	s := newServer(t)
	start := s.Clock.Now()
	early := checkpointOf(t, s.export(protocol.ExportRequest{}))
	s.work(3)
	late := checkpointOf(t, s.export(protocol.ExportRequest{}))
	status, err := s.Engine.Status(t.Context())
	want.NoError(t, err)
	records := s.records()
	for i := 1; i < len(records); i++ {
		repaired, lost := s.successor(slices.Delete(slices.Clone(records), i, i+1), status)
		want.Equal(t, len(lost), 1)
		whole := repaired.export(protocol.ExportRequest{})
		repaired.wantTrueRoot(whole)
		verified(t, whole, audit.Options{Extends: early})
		refused(t, whole, audit.Options{Extends: late}, protocol.CodeHistoryDiffers)
		filters := []protocol.ExportFilter{{}, {Since: start.Add(time.Second)}, {Until: start}}
		if i > 4 { // past the boots
			filters = append(filters, protocol.ExportFilter{Box: "a"}, protocol.ExportFilter{Box: "b"})
		}
		for _, filter := range filters {
			lines := repaired.export(protocol.ExportRequest{ExportFilter: filter})
			want.Equal(t, verified(t, lines, audit.Options{}).Lost, lost)
			if filter.Since.IsZero() {
				replay, err := rebuild.From(joined(lines), nil)
				want.NoError(t, err)
				want.Equal(t, []any{replay.Equal, replay.Lost}, []any{true, lost})
			}
		}
		whole[0] = strings.Replace(whole[0], `"lost":[{`, `"was":[{`, 1)
		want.Contains(t, refused(t, resigned(whole, s.privateKey()), audit.Options{}, protocol.CodeExportInvalid), "is lost, and not")
	}
}

func TestAHistoryThatWasRewrittenOrCutShortExtendsNoLaterCheckpoint(t *testing.T) {
	s := newServer(t)
	s.work(4)
	kept := checkpointOf(t, s.export(ofBox("a")))
	forked, _ := s.successor(s.records()[:5], engine.Status{})
	want.Contains(t, refused(t, forked.export(protocol.ExportRequest{}), audit.Options{Extends: kept}, protocol.CodeHistoryDiffers), "the log ends at")
	for forked.sign().Position < kept.Position() {
		forked.Must(box.Publish{Type: "instead"})
	}
	for range 2 { // at the same size, and beyond
		r := ofBox("a")
		r.Extends = kept.Position()
		for _, lines := range [][]string{forked.export(protocol.ExportRequest{}), forked.export(r)} {
			forked.wantTrueRoot(lines)
			want.Contains(t, refused(t, lines, audit.Options{Extends: kept}, protocol.CodeHistoryDiffers), "are not those of the earlier")
		}
		answer, err := forked.sign().Checkpoint(t.Context(), kept.Position())
		want.NoError(t, err)
		want.Code(t, audit.CheckExtends(answer, kept), protocol.CodeHistoryDiffers)
		forked.Must(box.Publish{Type: "instead"})
	}
}
