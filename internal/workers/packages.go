package workers

import (
	"context"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/provider"
)

// installID names the install in its guest, which runs it once however often the boot is tried.
const installID = "install-packages"

func (b *Boxes) installPackages(ctx context.Context, p provider.Provider, job box.Job, boot string) error {
	spec := job.Box.Spec
	if len(spec.Packages) == 0 {
		return nil
	}
	guest, err := p.Connect(ctx, refOf(job.Box))
	if err != nil {
		return err
	}
	defer guest.Close()
	var env []string
	if err := b.vault.UnsealJSON(spec.Env, &env); err != nil {
		return err
	}
	job.Box.Boot = boot
	fromSecrets, err := b.secretEnv(ctx, guest, job)
	if err != nil {
		return err
	}
	// Not in the workspace, whose .npmrc is its project's.
	if err := guest.Start(ctx, provider.Command{
		ID: installID, Boot: boot, Dir: "/", Env: append(fromSecrets, env...), Path: spec.Path, Timeout: 90 * b.patience,
		Args: append([]string{"npm", "install", "--global", "--prefix=/usr/local", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--"}, spec.Packages...),
	}); err != nil {
		return err
	}
	result, err := guest.Wait(ctx, installID)
	if err != nil {
		return err
	}
	return whyNotInstalled(result)
}

// whyNotInstalled takes only npm's code from its output, since the error is stored for good.
func whyNotInstalled(result provider.Result) error {
	const remedy = "to see all of npm's words, boot the box without the packages and run `npm install --global` in it"
	switch {
	case result.NotStarted != nil:
		return protocol.Errorf(protocol.CodeInstallFailed, "install npm on the server's machine, or add --tool npm", "the packages cannot be installed, as the box has no npm")
	case result.TimedOut:
		return protocol.Errorf(protocol.CodeInstallFailed, remedy, "npm had not installed the packages after %v", result.Ended.Sub(result.Started).Round(time.Second))
	case result.ExitCode == 0 && result.Signal == 0:
		return nil
	}
	code := "no code"
	for line := range strings.Lines(string(result.Stderr.Head)) {
		words := strings.Fields(line)
		if len(words) == 4 && words[0] == "npm" && words[2] == "code" && len(words[3]) <= 40 && strings.Trim(words[3], "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") == "" {
			code = words[3]
			break
		}
	}
	return protocol.Errorf(protocol.CodeInstallFailed, "`berth egress log` shows whether it was denied a host; "+remedy, "npm could not install the packages (%s)", code)
}
