package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/timespan"
)

// parsed is a flag that stores what parse makes of its text.
type parsed[T any] struct {
	into  *T
	parse func(text string) (T, error)
}

func (p parsed[T]) Set(text string) (err error) {
	*p.into, err = p.parse(text)
	return err
}

func (parsed[T]) String() string { return "" }
func (parsed[T]) Type() string   { return "value" }

// repeated is a flag that may be given many times.
type repeated func(text string) error

func (r repeated) Set(text string) error { return r(text) }
func (repeated) String() string          { return "" }
func (repeated) Type() string            { return "value" }

func parseMillis(text string) (int64, error) {
	duration, err := timespan.Parse(text)
	return duration.Milliseconds(), err
}

func parseTTL(text string) (int64, error) {
	if text == "none" {
		return protocol.NoTTL, nil
	}
	return parseMillis(text)
}

// parseTime reads RFC 3339, a date and time in now's zone, or a duration before now.
func parseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := timespan.Parse(strings.TrimSuffix(text, " ago")); err == nil {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`a time reads like 2026-01-31T09:30:00Z, "2026-01-31 09:30", or 10m for that long ago`)
}

func timeFlag(into *time.Time) parsed[time.Time] {
	return parsed[time.Time]{into, func(text string) (time.Time, error) { return parseTime(text, time.Now()) }}
}

// parseMemory returns whole MiB, which is also what a bare number means.
func parseMemory(text string) (int64, error) {
	if strings.Trim(text, "0123456789") == "" {
		text += "m"
	}
	size, err := units.RAMInBytes(text)
	if err != nil || size < units.MiB {
		return 0, errors.New("a size of memory reads like 512m or 2g")
	}
	return size / units.MiB, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, errors.New("give a whole number above zero")
	}
	return n, nil
}

func parseCPUs(text string) (float64, error) {
	cpus, err := strconv.ParseFloat(text, 64)
	if err != nil || !(cpus > 0) || math.IsInf(cpus, 0) {
		return 0, errors.New("give a number above zero, such as 0.5 or 2")
	}
	return cpus, nil
}

// envFlag takes NAME=value, or a bare NAME for the value that it has here.
func envFlag(into *[]string) repeated {
	return func(text string) error {
		if !strings.Contains(text, "=") {
			value, set := os.LookupEnv(text)
			if !set {
				return fmt.Errorf("no such variable is set here; write %s=value", text)
			}
			text += "=" + value
		}
		*into = append(*into, text)
		return nil
	}
}

func labelFlag(into *map[string]string) repeated {
	return func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("a label reads KEY=value")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[key] = value
		return nil
	}
}

// givenFlag refuses an empty value, so that a script's unset variable does not turn off a check or a filter.
func givenFlag(into *string) repeated {
	return func(text string) error {
		if *into = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	}
}

// ifGiven tells a flag that was left out from one that is zero.
func ifGiven[T any](command *cobra.Command, flag string, value T) *T {
	if !command.Flags().Changed(flag) {
		return nil
	}
	return &value
}
