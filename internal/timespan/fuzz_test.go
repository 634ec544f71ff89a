package timespan

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
)

// FuzzParse agrees with time.ParseDuration where there are no days, and counts a day as 24 hours.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"90s", "1.5d", "7d12h", "d", "-1d", "1d-1h", "1d+1h", "36500d", "36501d", "36500d1h", "0.0001ms", "0d", "1e3d", "876000h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if err != nil {
			return
		}
		var days float64
		if count, rest, hasDays := strings.Cut(text, "d"); hasDays {
			days, err = strconv.ParseFloat(count, 64)
			want.NoError(t, err)
			text = cmp.Or(rest, "0")
		}
		rest, err := time.ParseDuration(text)
		want.NoError(t, err)
		if math.Abs(days*86400+rest.Seconds()-got.Seconds()) > 1e-3 || got < time.Millisecond || got > 36500*24*time.Hour {
			t.Fatalf("it reads as %v", got)
		}
	})
}
