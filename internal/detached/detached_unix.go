//go:build unix

package detached

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// Prepare lets a process outlive this one and its terminal.
func Prepare(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// A pipe that the caller left open would otherwise never reach its end.
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// Shell returns a detached command for the system's shell. If ctx ends first, all of its group is killed.
func Shell(ctx context.Context, script string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	Prepare(command)
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}
