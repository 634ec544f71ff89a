package main

import "github.com/spf13/cobra"

func (a *app) applyCommand() *cobra.Command {
	return &cobra.Command{Use: "apply BOX", Args: takes(1, 1)}
}
