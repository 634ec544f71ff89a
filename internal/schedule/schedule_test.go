package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
)

func TestAScheduleFollowsItsZoneThroughChangesOfTheClocks(t *testing.T) {
	for _, c := range []struct{ text, from, next string }{
		{"30 9 * * mon-fri", "2026-03-27T00:00:00Z", "03-27T08:30 03-30T07:30 03-31T07:30"},
		{"30 2 * * *", "2026-03-28T00:00:00Z", "03-28T01:30 03-30T00:30 03-31T00:30"},
		{"30 2 * * *", "2026-10-24T12:00:00Z", "10-25T00:30 10-26T01:30 10-27T01:30"},
		{"@hourly", "2026-10-24T23:30:00Z", "10-25T00:00 10-25T01:00 10-25T02:00"},
	} {
		s, err := Parse(c.text, "Europe/Paris")
		want.NoError(t, err)
		at, _ := time.Parse(time.RFC3339, c.from)
		var got []string
		for range 3 {
			at = s.Next(at)
			got = append(got, at.Format("01-02T15:04"))
		}
		want.Equal(t, strings.Join(got, " "), c.next)
	}
}

func TestWhatIsNoScheduleIsRefused(t *testing.T) {
	for _, bad := range [][2]string{{"", ""}, {"* * * *", ""}, {"61 * * * *", ""}, {"0 0 30 2 *", ""}, {"@every 1s", ""}, {"TZ=UTC", ""}, {"@daily", "Local"}, {"@daily", "../x"}} {
		_, err := Parse(bad[0], bad[1])
		want.Equal(t, err != nil, true)
	}
}
