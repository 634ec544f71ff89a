package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  berth version",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(context.Context, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			about := map[string]any{"version": berth.Version(), "logFormat": events.Format, "go": runtime.Version(), "platform": platform}
			return a.answer(about, func() error {
				return a.out.linef("berth %s (log format %d, %s, %s)", berth.Version(), events.Format, runtime.Version(), platform)
			})
		}),
	}
}
