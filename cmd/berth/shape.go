package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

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

func (a *app) usageCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "usage BOX",
		Short:   "Show the processors and memory that a box uses",
		Example: "  berth usage dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			u, err := c.Usage(ctx, args[0])
			if err != nil {
				return err
			}
			return a.answer(u, func() error {
				if u.CPUs == 0 {
					return a.out.linef("%s has no processes", args[0])
				}
				return a.out.linef("%s uses %.2f of %v cpus, and %d of %d MiB with %d more in caches", args[0], u.CPUsUsed, u.CPUs, u.MemoryUsed>>20, u.MemoryBytes>>20, u.MemoryCached>>20)
			})
		}),
	}
}
