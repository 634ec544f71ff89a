package main

import (
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/want"
)

func checkParser[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, wanted := range good {
		got, err := parse(text)
		want.NoError(t, err)
		want.Equal(t, got, wanted)
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestValuesOfFlags(t *testing.T) {
	checkParser(t, timespan.Parse, map[string]time.Duration{"90s": 90 * time.Second, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour},
		"", "10", "0s", "-1s", "-1d", "1d-1h", "d", "1h1d", "99999999d", "1us")
	checkParser(t, parseMemory, map[string]int64{"512": 512, "512m": 512, "2G": 2048, "1.5GiB": 1536}, "", "0", "-1g", "1k", "lots")
	checkParser(t, parseCPUs, map[string]float64{"0.5": 0.5}, "0", "NaN", "Inf", "two")

	now := time.Date(2030, 1, 2, 12, 0, 0, 0, time.FixedZone("east", 3600))
	checkParser(t, func(text string) (string, error) {
		parsed, err := parseTime(text, now)
		return parsed.UTC().Format(time.DateTime), err
	}, map[string]string{
		"2030-01-01T09:30:00Z": "2030-01-01 09:30:00", "2030-01-01 09:30": "2030-01-01 08:30:00", "2030-01-01": "2029-12-31 23:00:00",
		"1d": "2030-01-01 11:00:00", "10m ago": "2030-01-02 10:50:00",
	}, "", "yesterday", "2030-13-01")
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		want.Contains(t, command.Example, command.CommandPath())
		for _, sub := range command.Commands() {
			check(sub)
		}
	}
	check(new(app).rootCommand())
}

func BenchmarkCommandTree(b *testing.B) {
	for _, name := range []string{"run", "help"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				new(app).rootCommand(name)
			}
		})
	}
}
