package deviceagent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/detached"
	"github.com/berthworks/berth/internal/hostfs"
)

const (
	restartLog    = "restart.log"
	restartLock   = "restart.lock"
	rebuildLog    = "rebuild.log"
	rebuildLock   = "rebuild.lock"
	rebuildStatus = "rebuild.status"

	restartTimeout = 8 * time.Minute

	tailLines = 80
	tailBytes = 32 << 10
)

// develop runs only what the device's own settings name.
func (t *task) develop(ctx context.Context) error {
	settings, err := t.Home.Settings()
	switch {
	case err != nil:
		return refusal{err}
	case !settings.DevCommands:
		return refuse("the device's owner has not allowed dev commands; `berth device set --dev-commands` does")
	case t.Command == protocol.CommandDevRebuildLog:
		return t.tellRebuild()
	case t.Command == protocol.CommandDevRestart && settings.DevRestart != "":
		return t.restart(ctx, settings)
	case t.Command == protocol.CommandDevRebuild && settings.DevRebuild != "":
		return t.startRebuild()
	}
	return refuse("the device's settings name nothing for it to run; `berth device set --%s COMMAND` does", t.Command)
}

// alone takes a lock, or says that another has it.
func (h Home) alone(ctx context.Context, lock, what string) (unlock func(), _ error) {
	unlock, err := h.lockSoon(ctx, lock)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("a %s is under way already", what)
	}
	return unlock, err
}

// newLog leaves the old one to a server that an earlier command has started and that still writes to it.
func (h Home) newLog(name string) (*os.File, error) {
	_ = os.Remove(h.path(name))
	return os.OpenFile(h.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
}

// run gives the command a file, and no pipe, so that what it leaves running does not depend on the agent.
func run(ctx context.Context, settings Settings, script string, log *os.File) (ending string, err error) {
	command := detached.Shell(ctx, script)
	command.Stdout, command.Stderr = log, log
	if command.Dir, err = Absolute(cmp.Or(settings.DevDir, "~")); err == nil {
		err = command.Run()
	}
	if command.ProcessState == nil {
		return "could not be started: " + err.Error(), err
	}
	return "ended with " + command.ProcessState.String(), err
}

// restart goes on if the server leaves, since half a restart is worse than none.
func (t *task) restart(ctx context.Context, settings Settings) error {
	unlock, err := t.Home.alone(ctx, restartLock, "restart")
	if err != nil {
		return err
	}
	log, err := t.Home.newLog(restartLog)
	if err != nil {
		unlock()
		return err
	}
	var ending string
	ended := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restartTimeout)
		defer cancel()
		var failure error
		ending, failure = run(ctx, settings, settings.DevRestart, log)
		_ = log.Close()
		unlock()
		ended <- failure
	}()
	select {
	case <-ctx.Done():
		return errors.New("the restart goes on, and the server no longer waits for it")
	case failure := <-ended:
		t.reply.Message = "the restart " + ending
		if t.reply.Output, _, err = tail(log.Name()); failure != nil {
			return errors.New(t.reply.Message)
		}
		return err
	}
}

func (t *task) startRebuild() error {
	rebuilder := exec.Command(t.Rebuilder[0], t.Rebuilder[1:]...)
	rebuilder.Env = append(os.Environ(), "BERTH_HOME="+string(t.Home.Dir))
	detached.Prepare(rebuilder)
	news, err := rebuilder.StdoutPipe()
	if err == nil {
		err = rebuilder.Start()
	}
	if err != nil {
		return err
	}
	word, _ := io.ReadAll(news)
	go rebuilder.Wait() //nolint:errcheck // only so that it leaves no zombie
	if string(word) != begun {
		return errors.New(cmp.Or(string(word), "the rebuild ended before it had begun"))
	}
	t.reply.Message = "the rebuild has begun, and dev-rebuild-log shows how it goes"
	return nil
}

const begun = "begun"

// Rebuild runs the rebuild that the settings name, and records how it ends. It first tells news whether it could begin.
func Rebuild(ctx context.Context, h Home, news io.WriteCloser) error {
	tell := func(word string) { _, _ = io.WriteString(news, word); _ = news.Close() }
	unlock, err := h.alone(ctx, rebuildLock, "rebuild")
	var settings Settings
	var log *os.File
	if err == nil {
		defer unlock()
		_ = os.Remove(h.path(rebuildStatus)) // there may be none
		if settings, err = h.Settings(); err == nil {
			log, err = h.newLog(rebuildLog)
		}
	}
	if err != nil {
		tell(wordsOf(err))
		return err
	}
	defer log.Close()
	tell(begun)
	ending, _ := run(ctx, settings, settings.DevRebuild, log)
	return hostfs.WriteFile(h.path(rebuildStatus), []byte(ending), 0o600)
}

func (t *task) tellRebuild() error {
	running := t.Home.locked(rebuildLock) // first, since the status is written before the lock ends
	output, written, err := tail(t.Home.path(rebuildLog))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("no rebuild has been run on the device")
	}
	ending, _ := os.ReadFile(t.Home.path(rebuildStatus))
	if len(ending) == 0 && running {
		ending = []byte("is running")
	}
	t.reply.Output = output
	t.reply.Message = fmt.Sprintf("the rebuild %s; it has been silent for %d seconds", cmp.Or(string(ending), "was cut off"), max(time.Since(written)/time.Second, 0))
	return err
}

// tail returns a log's last lines, and when it was last written.
func tail(path string) (lines string, written time.Time, _ error) {
	log, err := os.Open(path)
	if err != nil {
		return "", written, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return "", written, err
	}
	end, err := io.ReadAll(io.NewSectionReader(log, max(info.Size()-tailBytes, 0), tailBytes))
	for extra := bytes.Count(bytes.TrimSuffix(end, []byte("\n")), []byte("\n")) + 1 - tailLines; extra > 0; extra-- {
		_, end, _ = bytes.Cut(end, []byte("\n"))
	}
	return strings.ToValidUTF8(strings.ReplaceAll(string(end), "\r\n", "\n"), "\ufffd"), info.ModTime(), err
}
