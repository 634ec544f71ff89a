package schedule

import (
	"testing"
	"time"
)

// FuzzParse wants each schedule that is accepted to move forward, in whole minutes, in zones whose clocks jump oddly.
func FuzzParse(f *testing.F) {
	zones := []string{"", "Europe/Paris", "Australia/Lord_Howe", "America/Sao_Paulo", "Antarctica/Troll", "America/Havana", "Africa/Casablanca"}
	for i, seed := range []string{"30 9 * * mon-fri", "*/15 2 * * *", "0 0 29 2 *", "@daily", "0 0 31 2 *", "TZ=", "1-0 , ? * 7", "@every 1s", ", * * * *"} {
		f.Add(seed, uint8(i), uint32(i)<<26)
	}
	f.Fuzz(func(t *testing.T, text string, zone uint8, seconds uint32) {
		s, err := Parse(text, zones[int(zone)%len(zones)])
		if err != nil {
			return
		}
		at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(seconds/4) * time.Second)
		for range 3 {
			next := s.Next(at)
			if !next.After(at) || next.Second() != 0 {
				t.Fatalf("after %v comes %v", at, next)
			}
			at = next
		}
	})
}
