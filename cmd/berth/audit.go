package main

import "github.com/spf13/cobra"

func (a *app) auditCommands() []*cobra.Command { return []*cobra.Command{a.replayCommand()} }
