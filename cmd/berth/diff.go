package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/scrub"
)

// maxPatchLine is how much of one line is held back for a terminal.
const maxPatchLine = 1 << 20

// difference is the answer of diff.
type difference struct {
	Box string `json:"box"`
	changes.Summary
}

func (a *app) diffCommand() *cobra.Command {
	var stat bool
	command := &cobra.Command{
		Use:   "diff BOX",
		Short: "Show what a box has changed in its workspace",
		Long: `Show what a box has changed in its workspace since it began, as a patch that git apply takes.

Edits that were copied in are part of the start, and are not shown. New files that .gitignore names are only counted.
The box is not woken, and one that has ended is read from its restore point.`,
		Example:           "  berth diff fix\n  berth diff fix --stat",
		Args:              takes(1, 1),
		ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			box, err := c.Box(ctx, args[0])
			if err != nil {
				return err
			}
			return a.withWork(ctx, c, box, folderIfHere(box.CopiedFrom), func(work *changes.Work) error { return a.showDiff(box, work, stat) })
		}),
	}
	command.Flags().BoolVar(&stat, "stat", false, "list the files and count their changed lines")
	return command
}

// folderIfHere returns nothing for a folder that has gone, or that lies on another machine.
func folderIfHere(dir string) string {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return ""
	}
	return dir
}

// withWork reads a box's work for use. Ctrl-C and a closed pipe come as errors, so that the temporary files go.
func (a *app) withWork(ctx context.Context, c *client.Client, box protocol.Box, dir string, use func(*changes.Work) error) error {
	ctx, signals := watchInterrupts(ctx)
	defer signals.stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(signals.first, cancel)()

	done := a.err.busy("Reading the workspace")
	work, err := changes.Load(ctx, changes.Source{
		Box: labelOf(box), Dir: dir,
		Start:     func() (io.ReadCloser, error) { return c.ReadStart(ctx, box.ID) },
		Workspace: func() (io.ReadCloser, error) { return c.ReadWorkspace(ctx, box.ID) },
	})
	if done(); err == nil {
		err = errors.Join(use(work), work.Close())
	}
	switch {
	case err != nil && signals.pending() != nil:
		return signals.exit(signals.pending())
	case errors.Is(err, syscall.EPIPE):
		return &exit{status: statusSignalBase + int(syscall.SIGPIPE)}
	}
	return hostFailure(err)
}

func (a *app) showDiff(box protocol.Box, work *changes.Work, stat bool) (err error) {
	if a.json || stat {
		if err := work.CountLines(); err != nil {
			return err
		}
	}
	switch {
	case a.json:
		return a.out.jsonValue(difference{box.ID, work.Summary})
	case stat:
		err = a.showStat(work.Summary)
	case a.out.terminal:
		shown := &patchOnTerminal{screen: a.out}
		err = errors.Join(work.Patch(shown), shown.flush())
	default:
		err = work.Patch(a.out)
	}
	if err != nil {
		return err
	}
	return a.showLeftOut(work.Summary)
}

func (a *app) showStat(summary changes.Summary) error {
	var rows [][]string
	var insertions, deletions int
	for _, f := range summary.Files {
		change := fmt.Sprintf("+%d -%d", f.Insertions, f.Deletions)
		if f.Binary {
			change = "binary"
		}
		if f.Status == "modified" && f.Mode != f.OldMode {
			change += ", mode " + f.Mode
		}
		rows, insertions, deletions = append(rows, []string{f.Status, f.Path, change}), insertions+f.Insertions, deletions+f.Deletions
	}
	if len(rows) > 0 {
		if err := a.out.table([]string{"STATUS", "FILE", "CHANGE"}, rows); err != nil {
			return err
		}
	}
	return a.out.linef("%s changed, +%d -%d, %s", numberOf(len(rows), "file"), insertions, deletions, numberOf(len(summary.Commits), "commit"))
}

func (a *app) showLeftOut(summary changes.Summary) (err error) {
	if summary.Ignored > 0 {
		err = a.err.linef("note: %s left out", numberOf(summary.Ignored, "ignored file"))
	}
	for _, note := range summary.Notes {
		err = errors.Join(err, a.err.linef("note: %s", note))
	}
	return err
}

// patchOnTerminal colours a patch, and shows as escapes what a terminal would act on.
type patchOnTerminal struct {
	screen screen
	line   []byte
	inHunk bool
}

func (p *patchOnTerminal) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		if p.line = append(p.line, part...); part[len(part)-1] == '\n' || len(p.line) > maxPatchLine {
			if err := p.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(text), nil
}

func (p *patchOnTerminal) flush() error {
	line, whole := strings.CutSuffix(string(p.line), "\n")
	p.line = p.line[:0]
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		cells[i] = scrub.Line(cell)
	}
	switch line = strings.Join(cells, "\t"); {
	case strings.HasPrefix(line, "diff --git "):
		line, p.inHunk = p.screen.paint(bold, line), false
	case strings.HasPrefix(line, "@@ "):
		line, p.inHunk = p.screen.paint(faint, line), true
	case p.inHunk && strings.HasPrefix(line, "+"):
		line = p.screen.paint(green, line)
	case p.inHunk && strings.HasPrefix(line, "-"):
		line = p.screen.paint(red, line)
	}
	if whole {
		line += "\n"
	}
	_, err := io.WriteString(p.screen, line)
	return err
}
