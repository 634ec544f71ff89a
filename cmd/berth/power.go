package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) powerCommands() []*cobra.Command {
	command := func(name string, change func(*client.Client, context.Context, string) (protocol.Box, error), short, more string) *cobra.Command {
		return &cobra.Command{
			Use: name + " BOX", Short: short, Long: short + ". " + more, Example: "  berth " + name + " dev",
			Args: takes(1, 1), ValidArgsFunction: completeBox,
			RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
				box, err := change(c, a.keyed(ctx, ""), args[0])
				if err != nil {
					return err
				}
				return a.answerState(box)
			}),
		}
	}
	return []*cobra.Command{
		command("pause", (*client.Client).Pause, "Freeze a box's processes", "Commands that are running freeze too. The box wakes on use."),
		command("resume", (*client.Client).Resume, "Wake a box that is paused or asleep", "Any use of the box does that too."),
		command("sleep", (*client.Client).Sleep, "End a box's processes and keep its files", "That frees its memory. The box wakes on use."),
		command("restart", (*client.Client).Restart, "End a box's processes and start it afresh", "It keeps its files, and gets the shape that was saved for it."),
	}
}

func (a *app) extendCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "extend BOX DURATION",
		Short:   "Make a box's lifetime longer",
		Long:    "Make a box's lifetime longer by DURATION, or endless with none.",
		Example: "  berth extend dev 7d",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			by, err := parseTTL(args[1])
			if err != nil {
				return usageError{err}
			}
			box, err := c.Extend(a.keyed(ctx, ""), protocol.ExtendRequest{Box: args[0], ByMs: by})
			if err != nil {
				return err
			}
			return a.answer(box, func() error { return a.out.linef("%s expires: %s", labelOf(box), a.expiry(box)) })
		}),
	}
}

// orNone lets a limit's flag take "none".
func orNone[T int64 | float64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		if text == "none" {
			return protocol.NoLimit, nil
		}
		return parse(text)
	}
}

func (a *app) shapeCommand() *cobra.Command {
	var r protocol.ShapeRequest
	command := &cobra.Command{
		Use:     "shape BOX",
		Short:   "Change a box's memory and processors",
		Long:    "Change a box's limits, now or from when its processes next start. With no flag it shows them.",
		Example: "  berth shape dev --memory 4g\n  berth shape dev --next-restart --cpus none\n  berth shape dev --forget",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			var box protocol.Box
			if r == (protocol.ShapeRequest{}) {
				box, err = c.Box(ctx, args[0])
			} else {
				r.Box = args[0]
				box, err = c.Shape(a.keyed(ctx, ""), r)
			}
			if err != nil {
				return err
			}
			return a.answer(box, func() error {
				text := shapeText(protocol.Shape{CPUs: box.CPUs, MemoryMB: box.MemoryMB})
				if box.NextShape != nil {
					text += ", and from its next restart " + shapeText(*box.NextShape)
				}
				return a.out.linef("%s has %s", labelOf(box), text)
			})
		}),
	}
	flags := command.Flags()
	flags.Var(parsed[float64]{&r.CPUs, orNone(parseCPUs)}, "cpus", "limit the box to `N` processors, or none")
	flags.Var(parsed[int64]{&r.MemoryMB, orNone(parseMemory)}, "memory", "limit the box's memory to `SIZE`, or none")
	flags.BoolVar(&r.NextRestart, "next-restart", false, "save the shape for when the box's processes next start")
	flags.BoolVar(&r.Forget, "forget", false, "forget the shape that is saved")
	return command
}

func shapeText(shape protocol.Shape) string {
	var limits []string
	if shape.MemoryMB != 0 {
		limits = append(limits, fmt.Sprintf("%d MiB", shape.MemoryMB))
	}
	if shape.CPUs != 0 {
		limits = append(limits, fmt.Sprintf("%v cpus", shape.CPUs))
	}
	if len(limits) == 0 {
		return "no limits"
	}
	return strings.Join(limits, " and ")
}
