package main

import (
	"math"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// FuzzFlags wants each value that a flag takes to be one that means something.
func FuzzFlags(f *testing.F) {
	for _, seed := range []string{"512", "1.5g", "9999999999p", "NaN", "10m ago", "2026-01-31 09:30", "./a:/b:ro", "a:b", ":ro"} {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := parseMemory(text); err == nil && size < 1 {
			t.Errorf("it reads as %d MiB", size)
		}
		if cpus, err := parseCPUs(text); err == nil && !(cpus > 0 && cpus <= math.MaxFloat64) {
			t.Errorf("it reads as %v processors", cpus)
		}
		if at, err := parseTime(text, now); err == nil && strings.HasSuffix(text, " ago") && !at.Before(now) {
			t.Errorf("it reads as %v", at)
		}
		if mount, err := parseMount(text); err == nil && (!filepath.IsAbs(mount.Host) || !path.IsAbs(mount.At) || mount.ReadOnly != strings.HasSuffix(text, ":ro")) {
			t.Errorf("it reads as %+v", mount)
		}
	})
}
