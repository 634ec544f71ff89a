package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
)

const (
	manageBoxesFlag  = "manage-boxes"
	manageBoxesUsage = "host the boxes that you boot with --provider device:NAME; =false takes that back, and puts them to sleep"
)

// realDir returns a folder of this machine as the agent compares it.
func realDir(dir string) (_ string, err error) {
	if dir == "" {
		return "", usagef("the name of a folder is empty")
	}
	resolved := dir
	if !strings.HasPrefix(dir, "~") {
		resolved, err = filepath.Abs(dir)
	}
	if err == nil {
		resolved, err = deviceagent.Absolute(resolved)
	}
	if err == nil && !utf8.ValidString(resolved) {
		err = errors.New("its path is not UTF-8")
	}
	if err != nil {
		return "", protocol.Errorf(protocol.CodeFileRefused, "check the path on this machine", "%.200q cannot be used as a folder: %v", dir, err)
	}
	return resolved, nil
}

func allowDirs(s *deviceagent.Settings, dirs []string) error {
	for _, dir := range dirs {
		dir, err := realDir(dir)
		if err != nil {
			return err
		}
		s.Allow(dir)
	}
	return nil
}

func forgetDirs(s *deviceagent.Settings, dirs []string) error {
	for _, given := range dirs {
		dir, err := realDir(given)
		i := slices.IndexFunc(s.AllowDirs, func(allowed string) bool {
			resolved, _ := deviceagent.Absolute(allowed)
			return allowed == given || err == nil && resolved == dir
		})
		if i < 0 {
			return protocol.Errorf(protocol.CodeFileNotFound, "`berth device set` lists them", "%.200q is not one of the allowed folders", given)
		}
		s.AllowDirs = slices.Delete(s.AllowDirs, i, i+1)
	}
	return nil
}

func (a *app) deviceSetCommand() *cobra.Command {
	var given deviceagent.Settings
	var forgotten []string
	command := &cobra.Command{
		Use:   "set",
		Short: "Show or change what this machine allows as a device",
		Long: `Show or change what this machine allows as a device. No server can change that, and an agent that runs follows it at once.

The dev commands are yours, and run in your shell with your rights. One that runs files of a synced folder runs what the box wrote.`,
		Example: "  berth device set\n  berth device set --allow-dir ~/code --list-boxes\n  berth device set --dev-commands --dev-restart 'systemctl --user restart site'",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := command.Flags()
	flags.StringArrayVar(&given.AllowDirs, "allow-dir", nil, "allow syncing and mounting `DIR` and the folders in it")
	flags.StringArrayVar(&forgotten, "forget-dir", nil, "take `DIR` off the allowed folders, which stops its syncs")
	flags.BoolVar(&given.DevCommands, "dev-commands", false, "allow dev-restart, dev-rebuild and dev-rebuild-log; =false takes that back")
	flags.StringVar(&given.DevRestart, "dev-restart", "", "the shell `COMMAND` of dev-restart")
	flags.StringVar(&given.DevRebuild, "dev-rebuild", "", "the shell `COMMAND` of dev-rebuild")
	flags.Var(parsed[string]{&given.DevDir, realDir}, "dev-dir", "run those in `DIR` (default: your home)")
	flags.BoolVar(&given.ListBoxes, "list-boxes", false, "tell the server of the boxes on this machine")
	flags.BoolVar(&given.ManageBoxes, manageBoxesFlag, false, manageBoxesUsage)
	flags.Var(parsed[uint32]{&given.DiskFloorMB, parseFloor}, "disk-floor", "hold syncs under `SIZE` of free space; auto is 2% of the drive, within 5 to 20 GiB")
	command.RunE = onDevice(func(ctx context.Context, h deviceagent.Home) error {
		settings, err := h.Settings()
		if flags.NFlag() > 0 {
			settings, err = h.ChangeSettings(ctx, func(s *deviceagent.Settings) error {
				takeGiven(flags, given, s)
				return cmp.Or(forgetDirs(s, forgotten), allowDirs(s, given.AllowDirs))
			})
		}
		if settings.AllowDirs = append([]string{}, settings.AllowDirs...); err != nil {
			return err
		}
		return a.answer(settings, func() error { return a.showSettings(h, settings) })
	})
	return command
}

func takeGiven(flags *pflag.FlagSet, given deviceagent.Settings, s *deviceagent.Settings) {
	for name, take := range map[string]func(){
		"dev-commands":  func() { s.DevCommands = given.DevCommands },
		"dev-restart":   func() { s.DevRestart = given.DevRestart },
		"dev-rebuild":   func() { s.DevRebuild = given.DevRebuild },
		"dev-dir":       func() { s.DevDir = given.DevDir },
		"list-boxes":    func() { s.ListBoxes = given.ListBoxes },
		manageBoxesFlag: func() { s.ManageBoxes = given.ManageBoxes },
		"disk-floor":    func() { s.DiskFloorMB = given.DiskFloorMB },
	} {
		if flags.Changed(name) {
			take()
		}
	}
}

func parseFloor(text string) (uint32, error) {
	if text == "auto" {
		return 0, nil
	}
	size, err := parseMemory(text)
	if err != nil || size > math.MaxUint32 {
		return 0, errors.New("give auto, or a size such as 500m or 2g")
	}
	return uint32(size), nil
}

func (a *app) showSettings(h deviceagent.Home, s deviceagent.Settings) error {
	floor := "auto"
	if s.DiskFloorMB > 0 {
		floor = strconv.Itoa(int(s.DiskFloorMB)) + " MiB"
	}
	return a.out.fields([][2]string{
		{"allowed folders", cmp.Or(strings.Join(s.AllowDirs, ", "), "none")}, {"disk floor", floor},
		{"dev commands", strconv.FormatBool(s.DevCommands)}, {"dev-restart", s.DevRestart}, {"dev-rebuild", s.DevRebuild}, {"dev folder", s.DevDir},
		{"list boxes", strconv.FormatBool(s.ListBoxes)}, {"manage boxes", strconv.FormatBool(s.ManageBoxes)}, {"file", h.SettingsPath()},
	})
}
