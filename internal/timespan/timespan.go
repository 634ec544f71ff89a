// Package timespan reads durations as people write them, such as 90s or 7d, and waits them out.
package timespan

import (
	"errors"
	"strings"
	"time"
)

// Parse is time.ParseDuration with days, for positive durations.
func Parse(text string) (time.Duration, error) {
	const day, mostDays = 24 * time.Hour, 36500
	var total time.Duration
	var err error
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		rest = text
	} else if total, err = time.ParseDuration(days + "h"); strings.Trim(days, "0123456789.") != "" || total > mostDays*time.Hour {
		total = -1
	}
	var part time.Duration
	if err == nil && (rest != "" || !hasDays) {
		part, err = time.ParseDuration(rest)
	}
	if err != nil || total < 0 || part < 0 || part > mostDays*day-total*24 || total*24+part < time.Millisecond {
		return 0, errors.New("a duration is above zero, under 100 years, and reads like 90s, 10m or 7d")
	}
	return total*24 + part, nil
}
