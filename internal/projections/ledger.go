package projections

import (
	"iter"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// pageRows is how many rows one page of a list looks at, however few of them match.
const pageRows = 1000

// Boxes returns a page of the boxes that an actor may see, oldest first.
func Boxes(v *state.View, actor string, request protocol.BoxListRequest) protocol.BoxPage {
	page, who, past := protocol.BoxPage{Boxes: []protocol.Box{}}, access.Of(v, actor), !request.At.IsZero()
	var rows []box.Box
	if past && !request.All {
		rows, page.Next = pageOf(v, slices.All(box.MayHaveLived(v, request.At, request.After)))
	} else {
		rows, page.Next = BoxRows(v, request.All, request.After)
	}
	for _, row := range rows {
		switch {
		case past && row.Created.Time.After(request.At):
			page.Next = 0
		case !row.Allows(who, box.MayShow) || !hasLabels(row.Spec.Labels, request.Labels):
		case !past:
			page.Boxes = append(page.Boxes, row.Describe(v))
		default:
			if then, existed := row.DescribeAt(v, request.At); existed && (request.All || !then.State.Ended()) {
				page.Boxes = append(page.Boxes, then)
			}
		}
	}
	return page
}

// BoxRows returns a page of the live boxes, or of all, created after a position, and where the next page starts if any.
func BoxRows(v *state.View, all bool, after uint64) (rows []box.Box, next uint64) {
	index := box.Live
	if all {
		index = box.All
	}
	return pageOf(v, index.Scan(v, "", state.NumberKey(after+1)))
}

func pageOf[Key any](v *state.View, ids iter.Seq2[Key, string]) (rows []box.Box, next uint64) {
	for _, id := range ids {
		if len(rows) == pageRows {
			return rows, rows[pageRows-1].Created.Position
		}
		row, _ := box.Boxes.Get(v, id)
		rows = append(rows, row)
	}
	return rows, 0
}

// Snapshots returns a page of the snapshots and restore points made after a position that an actor may see, oldest first.
func Snapshots(v *state.View, actor string, after uint64) protocol.SnapshotPage {
	page, who, looked := protocol.SnapshotPage{Snapshots: []protocol.Snapshot{}}, access.Of(v, actor), 0
	for key, id := range box.Kept.Scan(v, "", state.NumberKey(after+1)) {
		if looked++; looked > pageRows {
			page.Next = state.KeyNumber(key) - 1
			break
		}
		row, _ := box.Snapshots.Get(v, id)
		if source, _ := box.Boxes.Get(v, row.Box); row.Purpose == "" && source.Allows(who, box.MayShow) {
			page.Snapshots = append(page.Snapshots, row.Describe())
		}
	}
	return page
}

// Tokens returns a page of the tokens whose names come after one.
func Tokens(v *state.View, after string) protocol.TokenPage {
	page := protocol.TokenPage{Tokens: []protocol.Token{}}
	for _, token := range access.Tokens.Scan(v, "", after+"\x00") {
		if len(page.Tokens) == pageRows {
			page.Next = page.Tokens[pageRows-1].Name
			break
		}
		page.Tokens = append(page.Tokens, token.Describe())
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
