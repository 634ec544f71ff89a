package main

import "github.com/spf13/cobra"

func (a *app) draftCommands() []*cobra.Command { return nil }
