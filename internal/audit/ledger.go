package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// LedgerDigest sums up boxes, which come in the order of their ids. Its fields and their spelling are part of the format:
// an export stays equal to its replay in later releases, whatever else those know of a box.
func LedgerDigest(boxes iter.Seq[protocol.Box]) string {
	sum := sha256.New()
	for box := range boxes {
		holders := make([]string, len(box.Attachments))
		for i, attachment := range box.Attachments {
			holders[i] = attachment.Holder
		}
		for _, group := range [][]string{
			{box.ID, box.Name, box.Owner, box.Provider, string(box.State), box.EndReason, millis(box.CreatedAt), millis(box.EndedAt)},
			slices.Sorted(slices.Values(holders)), slices.Sorted(slices.Values(box.Execs)),
		} {
			for _, field := range group {
				fmt.Fprintf(sum, "%d:%s", len(field), field)
			}
			fmt.Fprintln(sum)
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func millis(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprint(t.UnixMilli())
}
