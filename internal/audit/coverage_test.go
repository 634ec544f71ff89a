package audit

import (
	"strconv"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestASubjectThatWasForgottenIsOwnedUpToAndABusyOneIsStillFollowed(t *testing.T) {
	c, position := newCoverage(protocol.ExportFilter{Box: "a"}, nil, 1<<20), uint64(0)
	add := func(subject string, revision uint64) error {
		position++
		return c.add(&events.Event{Position: position, Box: "a", Subject: subject, Revision: revision})
	}
	want.NoError(t, add("quiet", 1))
	for i := range uint64(3 * rememberedSubjects) {
		want.NoError(t, add(strconv.FormatUint(i, 10), 1))
		want.NoError(t, add("busy", i+1))
	}
	want.Equal(t, len(c.young)+len(c.old) <= 2*rememberedSubjects, true)
	want.NoError(t, add("quiet", 2))
	claims, err := c.close()
	want.NoError(t, err)
	want.Contains(t, claims[1], "quiet for too long to follow (1)")
	want.Contains(t, add("busy", 1<<20).Error(), "left out an event")
}
