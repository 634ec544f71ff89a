package winbox

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/detached"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	// launcherName is Windows Sandbox's command line, which it has since Windows 11 24H2.
	launcherName = "wsb.exe"
	howToInstall = "on Windows 11 24H2 or later (Pro, Enterprise or Education), turn on the feature Windows Sandbox, restart, and open it once"
)

var sandboxID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`) })

func findLauncher() (string, error) {
	path, err := exec.LookPath(launcherName)
	if err != nil {
		return "", protocol.Errorf(protocol.CodeIsolationUnavailable, howToInstall, "this machine has no Windows Sandbox: %s is not on the server's PATH", launcherName)
	}
	return path, nil
}

func launcher(ctx context.Context, args ...string) (string, error) {
	path, err := findLauncher()
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, path, args...)
	detached.Prepare(command)
	command.WaitDelay = time.Second // the service that it starts may inherit its output
	output, err := command.CombinedOutput()
	if ctx.Err() != nil {
		return "", ctx.Err()
	} else if err != nil && (command.ProcessState == nil || !command.ProcessState.Success()) {
		return "", fmt.Errorf("wsb %s: %w: %s", args[0], err, wire.Printable(string(output)))
	}
	return string(output), nil
}

// runningSandboxes returns the ids of all this user's, whoever started them.
func runningSandboxes(ctx context.Context) ([]string, error) {
	output, err := launcher(ctx, "list", "--raw")
	return sandboxID().FindAllString(strings.ToLower(output), -1), err
}

func startSandbox(ctx context.Context, id string, wsb []byte) error {
	_, err := launcher(ctx, "start", "--id", id, "--config", string(wsb))
	return err
}

// logOn opens the sandbox's window, without which its logon command does not run.
func logOn(id string) error {
	path, err := findLauncher()
	if err != nil {
		return err
	}
	command := exec.Command(path, "connect", "--id", id)
	detached.Prepare(command)
	if err := command.Start(); err != nil {
		return err
	}
	return command.Process.Release()
}

func stopSandbox(ctx context.Context, id string) error {
	_, err := launcher(ctx, "stop", "--id", id)
	return err
}
