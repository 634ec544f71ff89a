// Package schedule reads cron schedules, which have five fields or are one of @hourly, @daily and their like.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for machines that have no zones of their own

	"github.com/robfig/cron/v3"
)

// Schedule is a set of moments.
type Schedule struct {
	spec cron.Schedule
	zone *time.Location
}

// Zone returns the time zone with an IANA name, or UTC for none.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%.60q is no time zone; give one such as Europe/Paris", name)
	}
	return zone, nil
}

// Parse reads a schedule in a time zone.
func Parse(text, timezone string) (s Schedule, err error) {
	if s.zone, err = Zone(timezone); err != nil {
		return s, err
	}
	if len(text) > 200 || strings.Contains(text, "TZ=") || strings.HasPrefix(text, "@every") {
		return s, errors.New("a schedule has five fields, such as 30 9 * * mon-fri, and its zone goes in timezone")
	}
	if s.spec, err = cron.ParseStandard(text); err != nil {
		return s, fmt.Errorf("%.60q is no schedule such as 30 9 * * mon-fri: %.120s", text, err.Error())
	}
	if s.Next(time.Unix(0, 0)).IsZero() {
		return s, fmt.Errorf("%.60q names a day that never comes", text)
	}
	return s, nil
}

// Next returns the first moment after a time. A time of day that a change of the clocks skips does not come that day, and
// one that it repeats comes once, unless the schedule has every hour.
func (s Schedule) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	spec, _ := s.spec.(*cron.SpecSchedule)
	for next := after.In(s.zone); ; {
		next = s.spec.Next(next)
		_, now := next.Zone()
		_, before := next.Add(-2 * time.Hour).Zone()
		_, then := next.Add(-time.Duration(before-now) * time.Second).Zone()
		if repeated := before > now && then == before; next.IsZero() || !repeated || spec.Hour&everyHour == everyHour {
			return next.UTC()
		}
	}
}
