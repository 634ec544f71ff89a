package main

import "github.com/spf13/cobra"

func (a *app) backupCommands() []*cobra.Command { return []*cobra.Command{a.repairCommand()} }
