package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/detached"
	"github.com/berthworks/berth/internal/home"
)

const (
	backgroundFlag = "background"
	// maxLog is the size past which a start sets a log aside.
	maxLog = 8 << 20
)

// startNews is one line from a server that is starting in the background.
type startNews struct {
	Done  uint64          `json:"done,omitzero"`
	Total uint64          `json:"total,omitzero"`
	Ready bool            `json:"ready,omitzero"`
	Error *protocol.Error `json:"error,omitempty"`
}

// startServer is the client's OnDown. With a nil error the client tries again, whoever is starting the server.
func (a *app) startServer(ctx context.Context, wasUp bool) error {
	dir, err := home.Find("")
	if err != nil {
		return err
	}
	if wasUp && !dir.ServedInBackground() {
		return nil // it was stopped on purpose, or is a service manager's to restart
	}
	unlock, err := dir.LockStart(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if dir.InUse() {
		return nil
	}
	// Without its flags it would lose its labels and its doors, and keep a service manager out of the home.
	if dir.InFleet() && !dir.ServedInBackground() {
		return protocol.Errorf(protocol.CodeServerNotRunning, "start it with `berth serve` and its usual flags, or set BERTH_URL and BERTH_TOKEN for another server",
			"the node in %s is not running, and one of a fleet is not started by other commands", dir)
	}
	if err := a.spawnServer(ctx, dir); protocol.CodeOf(err) != protocol.CodeHomeInUse {
		return err
	}
	return nil
}

func (a *app) spawnServer(ctx context.Context, dir home.Dir) error {
	server, started, err := inBackground(dir, dir.Path(home.ServerLog), "serve")
	if err != nil {
		return cannotStart(dir, err)
	}
	defer started()
	news, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return cannotStart(dir, err)
	}
	defer context.AfterFunc(ctx, func() { _ = news.Close() })()
	err = a.followStart(dir, news)
	go server.Wait() //nolint:errcheck // only so that it leaves no zombie while this command runs
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// inBackground prepares one of this program's commands to outlive its caller. Call started once it has, or has failed to.
func inBackground(dir home.Dir, logPath string, args ...string) (_ *exec.Cmd, started func(), _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	command := exec.Command(self, append(args, "--"+backgroundFlag)...)
	command.Env = append(os.Environ(), "BERTH_HOME="+string(dir))
	// It must not keep the caller's folder busy.
	command.Dir = filepath.VolumeName(string(dir)) + string(filepath.Separator)
	detached.Prepare(command)
	log, err := openLog(logPath)
	if err != nil { // as on a full disk, where it must start all the same
		return command, func() {}, nil
	}
	command.Stderr = log
	return command, func() { _ = log.Close() }, nil
}

func (a *app) followStart(dir home.Dir, from io.Reader) error {
	for lines := json.NewDecoder(from); ; {
		var news startNews
		switch err := lines.Decode(&news); {
		case err != nil:
			return cannotStart(dir, "it ended before it was ready")
		case news.Error != nil:
			return news.Error
		case news.Ready:
			return nil
		}
		a.err.progress(readingLog, news.Done, news.Total)
	}
}

func cannotStart(dir home.Dir, why any) error {
	return protocol.Errorf(protocol.CodeServerNotRunning, "see "+dir.Path(home.ServerLog)+", or run `berth serve` to watch it start",
		"a server could not be started: %v", why)
}

func openLog(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxLog {
		_ = os.Rename(path, path+".old") // or else it grows on
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}
