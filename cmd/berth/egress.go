package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth"
)

func (a *app) egressCommands() []*cobra.Command { return nil }

func addEgressServerFlags(*pflag.FlagSet, *berth.EgressConfig) {}
