// Package rebuild makes the ledger from an export alone, by the rules that a server folds its log with.
package rebuild

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules/all"
	"github.com/berthworks/berth/internal/state"
)

// Result is what an export gives.
type Result struct {
	Events uint64 `json:"events"`
	// Equal says that the boxes are as the server had them, by the digest that it signed.
	Equal     bool                  `json:"equal"`
	Boxes     []protocol.Box        `json:"boxes"` // oldest first
	Signer    string                `json:"signer"`
	Confirmed bool                  `json:"confirmed"`
	Filter    protocol.ExportFilter `json:"filter"`
	Lost      []events.LostRange    `json:"lost"`
	ElapsedMs int64                 `json:"elapsedMs"`
}

// From verifies an export and folds its events. The rows lie in a temporary folder meanwhile. key may be nil.
func From(export io.Reader, key *audit.Key) (result Result, err error) {
	began := time.Now()
	store, err := scratchStore()
	if err != nil {
		return result, protocol.Errorf(protocol.CodeHomeUnusable, "set TMPDIR to a folder that you can write to, with free space", "a replay has no place for its rows: %v", err)
	}
	defer func() { err = errors.Join(err, store.Discard()) }()
	var report audit.Report
	err = engine.Refold(store, all.Sets(), func(add func(*events.Event) error) (err error) {
		report, err = audit.Verify(export, audit.Options{Key: key, Opened: startsAtTheBeginning, Visit: add})
		return err
	})
	if err != nil {
		return result, err
	}
	result = Result{Events: report.Events, Signer: report.Signer, Confirmed: report.Confirmed, Filter: report.Filter, Lost: report.Lost}
	err = state.Read(store, func(v *state.View) error {
		result.Boxes = slices.AppendSeq([]protocol.Box{}, service.Ledger(v, protocol.ExportFilter{}))
		return nil
	})
	result.Equal = audit.LedgerDigest(slices.Values(result.Boxes)) == report.Ledger
	slices.SortFunc(result.Boxes, func(a, b protocol.Box) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	result.ElapsedMs = time.Since(began).Milliseconds()
	return result, err
}

func scratchStore() (*projections.Store, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "berth-replay-")
	if err != nil {
		return nil, err
	}
	return projections.Open(dir, slog.New(slog.DiscardHandler), func() {})
}

func startsAtTheBeginning(filter protocol.ExportFilter) error {
	if filter.Since.IsZero() {
		return nil
	}
	return protocol.Errorf(protocol.CodeExportPartial, "export again without --since; `berth audit verify` checks this one as it is",
		"the export starts at %s, and a replay needs the events from before then too", filter.Since.Format(time.RFC3339))
}
