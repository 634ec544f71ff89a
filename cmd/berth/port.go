package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth"
)

func (a *app) portCommands() []*cobra.Command { return nil }

func addPortServerFlags(*pflag.FlagSet, *berth.PortConfig) {}
