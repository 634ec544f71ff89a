package projections

import (
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// pageRows is how many boxes one page of a list looks at, however few of them match.
const pageRows = 1000

// Boxes returns a page of the ledger, oldest first.
func Boxes(v *state.View, request protocol.ListRequest) protocol.BoxPage {
	page := protocol.BoxPage{Boxes: []protocol.Box{}}
	rows, next := BoxRows(v, request.All, request.After)
	for _, row := range rows {
		if hasLabels(row.Spec.Labels, request.Labels) {
			page.Boxes = append(page.Boxes, row.Describe(v))
		}
	}
	page.Next = next
	return page
}

// BoxRows returns a page of the live boxes, or of all, created after a position, and where the next page starts if any.
func BoxRows(v *state.View, all bool, after uint64) (rows []box.Box, next uint64) {
	index := box.Live
	if all {
		index = box.All
	}
	for _, id := range index.Scan(v, "", state.NumberKey(after+1)) {
		if len(rows) == pageRows {
			return rows, rows[pageRows-1].Created.Position
		}
		row, _ := box.Boxes.Get(v, id)
		rows = append(rows, row)
	}
	return rows, 0
}

// Snapshots returns a page of the snapshots and restore points made after a position, oldest first.
func Snapshots(v *state.View, after uint64) protocol.SnapshotPage {
	page := protocol.SnapshotPage{Snapshots: []protocol.Snapshot{}}
	for key, id := range box.Kept.Scan(v, "", state.NumberKey(after+1)) {
		if len(page.Snapshots) == pageRows {
			page.Next = state.KeyNumber(key) - 1
			break
		}
		row, _ := box.Snapshots.Get(v, id)
		page.Snapshots = append(page.Snapshots, row.Describe())
	}
	return page
}

func hasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if got, ok := labels[key]; !ok || got != value {
			return false
		}
	}
	return true
}
