package fleet

import (
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
)

func TestAClockIsLimitedOnBothSides(t *testing.T) {
	for skew, mayLead := range map[time.Duration]int{5 * time.Second: 3, 5*time.Second + 1: 2, -5 * time.Second: 3, -5*time.Second - 1: 2} {
		want.Equal(t, len(onTime([]stand{{}, {}, {skew: skew}}, 2)), mayLead)
	}
}
