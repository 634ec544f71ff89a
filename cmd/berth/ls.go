package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) lsCommand() *cobra.Command {
	var r protocol.BoxListRequest
	command := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List boxes",
		Example: "  berth ls\n  berth ls --all --label team=search --json\n  berth ls --at '2026-01-31 09:30'",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			boxes, err := c.Boxes(ctx, r)
			if err != nil {
				return err
			}
			return a.answer(boxes, func() error { return a.printBoxes(boxes, inFleet(ctx, c, boxes)) })
		}),
	}
	command.Flags().BoolVarP(&r.All, "all", "a", false, "also list boxes that have ended")
	command.Flags().Var(labelFlag(&r.Labels), "label", "only boxes marked with `KEY=value`")
	command.Flags().Var(timeFlag(&r.At), "at", "as they stood at `TIME`: RFC 3339, a local date and time, or a duration ago")
	return command
}

// inFleet only decides about a column, so it takes a failure for a no.
func inFleet(ctx context.Context, c *client.Client, boxes []protocol.Box) bool {
	if slices.ContainsFunc(boxes, func(box protocol.Box) bool { return box.Node != boxes[0].Node }) {
		return true
	}
	nodes, _ := c.Nodes(ctx)
	return len(nodes) > 1
}

const devicePrefix = "device:"

// briefly cuts a device's fingerprint, for a terminal, to as much as still names it.
func (a *app) briefly(provider string) string {
	const digits = 12
	if a.out.terminal && strings.HasPrefix(provider, devicePrefix) {
		return provider[:min(len(provider), len(devicePrefix)+digits)]
	}
	return provider
}

func (a *app) printBoxes(boxes []protocol.Box, withNode bool) error {
	if len(boxes) == 0 && a.out.terminal {
		return a.out.linef("No boxes. `berth up` boots one, and `berth ls --all` also lists those that have ended.")
	}
	rows := make([][]string, len(boxes))
	for i, box := range boxes {
		rows[i] = []string{
			box.ID, cmp.Or(box.Name, "-"), string(box.State), a.briefly(box.Provider), cmp.Or(holdersOf(box), "-"),
			a.out.time(box.CreatedAt), cmp.Or(a.expiry(box), "-"), box.Owner,
		}
	}
	header := []string{"ID", "NAME", "STATE", "PROVIDER", "HOLDERS", "CREATED", "EXPIRES", "OWNER"}
	if withNode { // last, so that the others keep their places for scripts
		header = append(header, "NODE")
		for i, box := range boxes {
			rows[i] = append(rows[i], a.briefly(box.Node))
		}
	}
	return a.out.table(header, rows)
}

func (a *app) showCommand() *cobra.Command {
	var at time.Time
	command := &cobra.Command{
		Use:     "show BOX",
		Short:   "Describe a box, live or ended",
		Long:    "Describe a box, live or ended. BOX is a name, an id, or the start of exactly one id.",
		Example: "  berth show dev\n  berth show k3v9 --json\n  berth show dev --at 10m",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			box, err := c.BoxAt(ctx, args[0], at)
			if err != nil {
				return err
			}
			return a.answer(box, func() error { return a.out.fields(a.boxFields(box)) })
		}),
	}
	command.Flags().Var(timeFlag(&at), "at", "as it stood at `TIME`; a name means the box that had it then")
	return command
}

func (a *app) boxFields(box protocol.Box) [][2]string {
	fields := [][2]string{
		{"id", box.ID}, {"name", box.Name}, {"state", string(box.State)}, {"provider", box.Provider}, {"node", box.Node},
		{"owner", box.Owner}, {"created", a.out.time(box.CreatedAt)}, {"expires", a.expiry(box)},
		{"ended", a.out.time(box.EndedAt)}, {"end reason", box.EndReason}, {"restore point", box.RestorePoint}, {"copied from", box.CopiedFrom},
		{"image", box.Image}, {"pinned image", box.PinnedImage},
		{"destroyed on", box.DestroyOn}, {"secrets", strings.Join(box.Secrets, ", ")}, {"commands", strings.Join(box.Execs, ", ")},
	}
	add := func(name, format string, args ...any) {
		fields = append(fields, [2]string{name, fmt.Sprintf(format, args...)})
	}
	if box.CPUs != 0 {
		add("cpus", "%v", box.CPUs)
	}
	if box.MemoryMB != 0 {
		add("memory", "%d MiB", box.MemoryMB)
	}
	if box.NextShape != nil {
		add("next restart", "%s", shapeText(*box.NextShape))
	}
	if box.IdleMs != nil {
		add("idle window", "%v", time.Duration(*box.IdleMs)*time.Millisecond)
	}
	if box.EgressIP != nil {
		add("source address", "%s (slot %s)", box.EgressIP.PublicIP, box.EgressIP.ID)
	}
	if box.User != "" {
		add("user", "%s", box.User)
	}
	if box.ReadOnly {
		add("read-only", "takes no commands and no writes")
	}
	for _, mount := range box.Mounts {
		if mount.Host != "" {
			add("mount", "%s:%s:%s", mount.Host, mount.At, map[bool]string{true: "ro", false: "rw"}[mount.ReadOnly])
		}
	}
	for _, grant := range box.Grants {
		add("open to", "%s", grantText(grant))
	}
	for _, attachment := range box.Attachments {
		add("holder", "%s (lease ends %s)", attachment.Holder, a.out.time(attachment.ExpiresAt))
	}
	for _, key := range slices.Sorted(maps.Keys(box.Labels)) {
		add("label", "%s=%s", key, box.Labels[key])
	}
	for _, note := range box.Notes {
		add("note", "%s", note)
	}
	if box.Error != nil {
		add("error", "%v", box.Error)
	}
	return fields
}

func (a *app) expiry(box protocol.Box) string {
	if box.State.Ended() {
		return ""
	}
	return a.out.timeOrNever(box.ExpiresAt)
}

func labelOf(box protocol.Box) string { return cmp.Or(box.Name, box.ID) }

func holdersOf(box protocol.Box) string {
	holders := make([]string, len(box.Attachments))
	for i, attachment := range box.Attachments {
		holders[i] = attachment.Holder
	}
	return strings.Join(holders, ", ")
}
