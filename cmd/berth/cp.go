package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
)

const standardStream = "-"

// copied is the answer of cp.
type copied struct {
	Box  string `json:"box"`
	From string `json:"from"`
	To   string `json:"to"`
}

func (a *app) cpCommand() *cobra.Command {
	var translate bool
	command := &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy a file or folder into or out of a box",
		Long: `Copy a file or folder into or out of a box. One side is BOX:PATH, where a relative path starts at /workspace.

If DST is a folder, the copy goes inside it. End SRC with /. to copy only what a folder holds.
A - stands for standard input or output. Parents are created, and each file is replaced in one step.

--translate is for text that names the workspace, such as an agent's history. The workspace's path in the box takes the
place of its path on the host, or the other way round, and a folder that is named after that path is renamed. The host's
path is that of the mount at /workspace, or of --copy, or else the current folder.`,
		Example: "  berth cp ./src dev:/workspace\n  berth cp dev:report.html .",
		Args:    takes(2, 2),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			from, fromBox := splitBoxPath(args[0])
			to, toBox := splitBoxPath(args[1])
			result := copied{Box: cmp.Or(from.Box, to.Box), From: from.Path}
			if fromBox == toBox || from.Path == "" || to.Path == "" {
				return usagef("one side must be BOX:PATH and the other a path on this machine; write ./a:b for a file with a colon in its name")
			}
			var t *translator
			if translate {
				if t, err = newTranslator(ctx, c, result.Box, toBox); err != nil {
					return hostFailure(err)
				}
			}
			switch {
			case toBox:
				result.To, err = copyIn(ctx, c, from.Path, to, t)
			case to.Path == standardStream:
				return hostFailure(printFile(ctx, c, from, a.out, t))
			default:
				// So that an interrupted copy takes its half-written file along.
				ctx, stop := untilInterrupted(ctx)
				defer stop()
				if result.To, err = copyOut(ctx, c, from, to.Path, t); err != nil {
					return unlessInterrupted(ctx, hostFailure(err))
				}
			}
			if err != nil {
				return hostFailure(err)
			}
			return a.answer(result, func() error { return nil })
		}),
	}
	command.Flags().BoolVar(&translate, "translate", false, "rewrite the workspace's path in text, between the host's and the box's")
	return command
}

func splitBoxPath(text string) (at protocol.PathRequest, inBox bool) {
	box, rest, found := strings.Cut(text, ":")
	if !found || box == "" || strings.ContainsAny(box, `/\`) || filepath.VolumeName(text) != "" {
		return protocol.PathRequest{Path: text}, false
	}
	return protocol.PathRequest{Box: box, Path: cmp.Or(rest, ".")}, true
}

// nameInside returns the name that a copy of source gets inside a folder, which is none for "." and its like.
func nameInside(source string) string {
	name := path.Base(filepath.ToSlash(source))
	if name == "." || !filepath.IsLocal(name) {
		return ""
	}
	return name
}

func copyIn(ctx context.Context, c *client.Client, source string, to protocol.PathRequest, t *translator) (destination string, err error) {
	if source == standardStream {
		return to.Path, sendFile(ctx, c, os.Stdin, 0o644, to, t)
	}
	file, err := os.Open(source)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	existing, err := c.Stat(ctx, to)
	if err != nil && protocol.CodeOf(err) != protocol.CodeFileNotFound {
		return "", err
	}
	if existing.Kind == protocol.FileFolder || !info.IsDir() && strings.HasSuffix(to.Path, "/") {
		to.Path = path.Join(to.Path, t.name(nameInside(source)))
	}
	if !info.IsDir() {
		return to.Path, sendFile(ctx, c, file, info.Mode(), to, t)
	}
	return to.Path, sendTree(ctx, c, source, to, t)
}

func sendFile(ctx context.Context, c *client.Client, content io.Reader, mode fs.FileMode, to protocol.PathRequest, t *translator) error {
	return t.file(content, func(content io.Reader) error {
		_, err := c.WriteFile(ctx, to, mode, content)
		return err
	})
}

func sendTree(ctx context.Context, c *client.Client, dir string, to protocol.PathRequest, t *translator) error {
	return piped(func(w io.Writer) error { return tartree.Pack(w, dir) }, func(archive io.Reader) error {
		return t.tree(archive, func(archive io.Reader) error {
			_, err := c.WriteTree(ctx, to, archive)
			return err
		})
	})
}

// piped sends an archive while it is being packed.
func piped(pack func(io.Writer) error, send func(io.Reader) error) error {
	archive, packing := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(packing)
		packing.CloseWithError(err)
		packed <- err
	}()
	err := send(archive)
	_ = archive.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr // which is why the transfer was cut off
	}
	return err
}

// placeOnHost puts a copy inside a destination that is a folder, or that for a file is written as one.
func placeOnHost(destination, name string, isFolder bool) string {
	if existing, err := os.Stat(destination); err == nil && existing.IsDir() || !isFolder && os.IsPathSeparator(destination[len(destination)-1]) {
		return filepath.Join(destination, name)
	}
	return destination
}

func copyOut(ctx context.Context, c *client.Client, from protocol.PathRequest, destination string, t *translator) (string, error) {
	info, err := c.Stat(ctx, from)
	if err != nil {
		return "", err
	}
	isFolder := info.Kind == protocol.FileFolder
	destination = placeOnHost(destination, t.name(nameInside(from.Path)), isFolder)
	read := c.ReadFile
	if isFolder {
		read = c.ReadTree
	}
	content, err := read(ctx, from)
	if err != nil {
		return "", err
	}
	defer content.Close()
	if isFolder {
		return destination, t.tree(content, func(archive io.Reader) error { return tartree.Unpack(archive, destination) })
	}
	return destination, t.file(content, func(content io.Reader) error { return tartree.WriteFile(destination, fs.FileMode(info.Mode), content) })
}

func printFile(ctx context.Context, c *client.Client, from protocol.PathRequest, to io.Writer, t *translator) error {
	content, err := c.ReadFile(ctx, from)
	if err != nil {
		return err
	}
	defer content.Close()
	return t.file(content, func(content io.Reader) error {
		_, err := io.Copy(to, content)
		return err
	})
}
