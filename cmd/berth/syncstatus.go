package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/docker/go-units"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// maxShown is how many paths of each kind a person is shown. --json has more.
const maxShown = 10

func (a *app) showPairings(pairings []protocol.Pairing) (err error) {
	if len(pairings) == 0 && a.out.terminal {
		return a.out.linef("Nothing is paired. `berth sync start DIR BOX` pairs a folder.")
	}
	for _, p := range pairings {
		box := cmp.Or(p.BoxName, p.Box)
		title := fmt.Sprintf("%s:%s <-> %s:%s", p.DeviceName, p.LocalDir, box, p.RemoteDir)
		if p.Mode != events.ModeSync {
			title = fmt.Sprintf("%s <- the ports of %s", p.DeviceName, box)
		}
		err = errors.Join(err, a.out.linef("%s: %s", title, a.summaryOf(p)))
		for _, line := range a.detailsOf(p) {
			err = errors.Join(err, a.out.linef("  %s", line))
		}
	}
	return err
}

func (a *app) summaryOf(p protocol.Pairing) string {
	switch p.Status {
	case "watching":
		state := "in step"
		if p.Conflicts+len(p.Problems)+len(p.Leftovers) > 0 {
			state = "in step but for what follows"
		}
		return fmt.Sprintf("%s; %s, %s", state, numberOf(p.Files, "file"), units.BytesSize(float64(p.Bytes)))
	case "copying":
		return fmt.Sprintf("copying, %d of %s", p.Done, numberOf(p.Total, "file"))
	case "waiting":
		return "waiting for the box to run; `berth sync flush` wakes it"
	case "offline":
		return "the device is offline; on it, `berth device run` or `berth sync flush` starts its agent"
	case "off":
		return "mirroring is off"
	}
	return p.Status
}

func (a *app) detailsOf(p protocol.Pairing) (lines []string) {
	if p.Status == "ended" {
		return nil
	}
	for _, hold := range p.Holds {
		lines = append(lines, fmt.Sprintf("%s, placed by %s %s: %s. Lifted by %s", hold.Hold, hold.By, a.out.time(hold.Since), hold.Why, hold.LiftedBy))
	}
	if !p.RetiresAt.IsZero() {
		lines = append(lines, "the pairing ends by itself: "+a.out.time(p.RetiresAt))
	}
	if p.Halted {
		lines = append(lines, "halted: "+p.HaltReason, "`berth sync resolve --refill` copies back what is missing, and `--accept` lets the deletions through")
	}
	if p.Failure != "" {
		lines = append(lines, p.Failure)
	}
	if p.Conflicts > 0 {
		lines = append(lines, numberOf(p.Conflicts, "conflict")+", where each side keeps its own version; make them the same, or delete the one that is to go:")
		lines = append(lines, someOf(p.ConflictPaths, p.Conflicts)...)
	}
	if len(p.Leftovers) > 0 {
		lines = append(lines, "ignored leftovers keep folders that were deleted; `berth device command "+p.DeviceName+" sync-clean` deletes the device's:")
		lines = append(lines, someOf(p.Leftovers, len(p.Leftovers))...)
	}
	if len(p.Problems) > 0 {
		lines = append(append(lines, "not synced:"), someOf(p.Problems, len(p.Problems))...)
	}
	if len(p.Notes) > 0 {
		lines = append(append(lines, "notes:"), someOf(p.Notes, len(p.Notes))...)
	}
	if p.Delivered != "" {
		lines = append(lines, "delivery: "+p.Delivered)
	}
	return append(lines, portsOf(p)...)
}

func someOf(paths []string, all int) (lines []string) {
	for _, path := range paths[:min(len(paths), maxShown)] {
		lines = append(lines, "  "+path)
	}
	if all > len(lines) {
		lines = append(lines, fmt.Sprintf("  and %d more", all-len(lines)))
	}
	return lines
}

func portsOf(p protocol.Pairing) (lines []string) {
	var mirrored []string
	for _, port := range p.Ports {
		if port.Skipped == "" {
			mirrored = append(mirrored, fmt.Sprint("localhost:", port.Port))
		} else {
			lines = append(lines, fmt.Sprintf("port %d is not mirrored: %s", port.Port, port.Skipped))
		}
	}
	if p.Mirroring {
		lines = append([]string{"mirrored ports: " + cmp.Or(strings.Join(mirrored, ", "), "none so far")}, lines...)
	}
	return lines
}
