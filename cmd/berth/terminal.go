package main

import "github.com/spf13/cobra"

func (a *app) terminalCommands() []*cobra.Command { return nil }
