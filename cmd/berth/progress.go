package main

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/go-units"

	"github.com/berthworks/berth/internal/timespan"
)

// progress redraws one line on a terminal, and clears it when done reaches total.
func (s screen) progress(what string, done, total uint64) {
	switch {
	case !s.terminal:
	case done < total:
		fmt.Fprintf(s, "\r%s: %d%% (%d of %d)\x1b[K", what, done*100/total, done, total)
	default:
		fmt.Fprint(s, "\r\x1b[K")
	}
}

// busy shows on a terminal for how long some work has been going on, until done is called.
func (s screen) busy(what string) (done func()) {
	if !s.terminal {
		return func() {}
	}
	began := time.Now()
	stop := timespan.Repeat(context.Background(), time.Second, func(context.Context) {
		fmt.Fprintf(s, "\r%s: %v\x1b[K", what, time.Since(began).Round(time.Second))
	})
	return func() {
		stop()
		fmt.Fprint(s, "\r\x1b[K")
	}
}

// meter shows on a terminal how many bytes have been written to it, and of how many if that is known.
type meter struct {
	screen
	what        string
	done, total int64
	drawn       time.Time
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	if m.terminal && time.Since(m.drawn) > 100*time.Millisecond {
		share := ""
		if m.total > 0 {
			share = " of " + units.HumanSize(float64(m.total))
		}
		fmt.Fprintf(m.screen, "\r%s: %s%s\x1b[K", m.what, units.HumanSize(float64(m.done)), share)
		m.drawn = time.Now()
	}
	return len(p), nil
}

func (m *meter) clear() { m.progress("", 0, 0) }
