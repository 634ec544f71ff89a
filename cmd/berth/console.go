package main

import (
	"context"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/detached"
)

func (a *app) consoleCommand() *cobra.Command {
	var noOpen bool
	command := &cobra.Command{
		Use:   "console",
		Short: "Open the web console",
		Long: `Print a URL that signs a browser in to the web console as you, and open it where there is a browser.

The URL works once, within two minutes. BROWSER names the program that opens it. With --json nothing is opened.`,
		Example: "  berth console\n  berth console --no-open",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			ticket, err := c.ConsoleTicket(ctx)
			if err != nil {
				return err
			}
			if _, fragment, _ := strings.Cut(ticket.URL, "#"); usesOtherServer() { // which may not know the name that it is reached by
				ticket.URL = otherServer() + protocol.RouteConsole + "#" + fragment
			}
			return a.answer(ticket, func() error {
				if a.err.terminal {
					_ = a.err.linef("This URL signs one browser in as you, within two minutes.")
				}
				if browser := browserProgram(); !noOpen && browser != "" {
					if err := openPrivately(ctx, browser, ticket.URL); err != nil {
						_ = a.err.linef("berth: open the URL yourself, since no browser could be started: %v", err)
					}
				}
				return a.out.linef("%s", ticket.URL)
			})
		}),
	}
	command.Flags().BoolVar(&noOpen, "no-open", false, "only print the URL")
	return command
}

// browserProgram is empty where there is no desktop.
func browserProgram() string {
	switch chosen := os.Getenv("BROWSER"); {
	case chosen != "":
		return chosen
	case runtime.GOOS == "windows":
		return "explorer"
	case runtime.GOOS == "darwin":
		return "open"
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		return "xdg-open"
	}
	return ""
}

// openPrivately hands the browser a file that leads to the URL, since the machine's other users can read a program's arguments.
func openPrivately(ctx context.Context, browser, url string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	page := filepath.Join(cache, "berth", "console.html")
	if err := os.MkdirAll(filepath.Dir(page), 0o700); err != nil {
		return err
	}
	redirect := fmt.Appendf(nil, `<!doctype html><title>berth</title><meta http-equiv="refresh" content="0;url=%s">`, html.EscapeString(url))
	if err := os.WriteFile(page, redirect, 0o600); err != nil {
		return err
	}
	command := exec.CommandContext(context.WithoutCancel(ctx), browser, page)
	detached.Prepare(command)
	return command.Start()
}
