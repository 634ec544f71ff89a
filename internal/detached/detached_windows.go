package detached

import (
	"context"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// Prepare lets a process outlive this one and its console.
func Prepare(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

// Shell returns a detached command for the system's shell. If ctx ends first, the shell is killed.
func Shell(ctx context.Context, script string) *exec.Cmd {
	command := exec.CommandContext(ctx, "cmd.exe")
	// It has its own rules for quotes.
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW, CmdLine: `cmd.exe /d /s /c "` + script + `"`}
	return command
}
