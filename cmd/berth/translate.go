package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/winpath"
)

const (
	// maxTranslated bounds a text file, which is held in memory because an archive states its size first.
	maxTranslated = 256 << 20
	// sniffed is how much of a file must be free of NUL for it to count as text.
	sniffed = 8 << 10
)

// translator rewrites the workspace's path in what cp copies. A nil one changes nothing.
type translator struct{ paths winpath.Translation }

func newTranslator(ctx context.Context, c *client.Client, ref string, intoBox bool) (*translator, error) {
	box, err := c.Box(ctx, ref)
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	host, guest := cmp.Or(box.CopiedFrom, here), "/workspace"
	for _, mount := range box.Mounts {
		if path.Clean(mount.At) == guest && mount.Host != "" {
			host = mount.Host
		}
	}
	if box.Provider == "windows-sandbox" {
		if guest, err = windowsWorkspace(ctx, c, box.ID); err != nil {
			return nil, err
		}
	}
	if intoBox {
		return &translator{winpath.NewTranslation([]string{host}, guest)}, nil
	}
	return &translator{winpath.NewTranslation(winpath.Aliases(guest), host)}, nil
}

func windowsWorkspace(ctx context.Context, c *client.Client, box string) (string, error) {
	file, err := c.ReadFile(ctx, protocol.PathRequest{Box: box, Path: "/" + strings.ReplaceAll(winpath.Launch, `\`, "/") + "/" + winpath.WorkspaceFile})
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, sniffed))
	if err == nil && winpath.Check(string(text)) != nil {
		err = protocol.Errorf(protocol.CodeTransferFailed, "copy without --translate", "the box gave no usable path for its workspace")
	}
	return string(text), err
}

func (t *translator) name(name string) string {
	if t == nil {
		return name
	}
	names := strings.Split(name, "/")
	for i := range names {
		names[i] = t.paths.Name(names[i])
	}
	return strings.Join(names, "/")
}

// content also returns by how much it has grown.
func (t *translator) content(from io.Reader) (_ io.Reader, growth int64, _ error) {
	buffered := bufio.NewReaderSize(from, sniffed)
	start, err := buffered.Peek(sniffed)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	} else if bytes.IndexByte(start, 0) >= 0 {
		return buffered, 0, nil
	}
	text, err := io.ReadAll(io.LimitReader(buffered, maxTranslated+1))
	if err != nil {
		return nil, 0, err
	} else if len(text) > maxTranslated {
		return nil, 0, protocol.Errorf(protocol.CodeRequestTooLarge, "copy it without --translate", "a text file has more than %d MiB", maxTranslated>>20)
	}
	rewritten := t.paths.Text(text)
	return bytes.NewReader(rewritten), int64(len(rewritten) - len(text)), nil
}

func (t *translator) file(from io.Reader, use func(io.Reader) error) (err error) {
	if t != nil {
		if from, _, err = t.content(from); err != nil {
			return err
		}
	}
	return use(from)
}

func (t *translator) tree(archive io.Reader, use func(io.Reader) error) error {
	if t == nil {
		return use(archive)
	}
	return piped(func(w io.Writer) error { return t.repack(tar.NewReader(archive), tar.NewWriter(w)) }, use)
}

func (t *translator) repack(from *tar.Reader, to *tar.Writer) error {
	for {
		entry, err := from.Next()
		if errors.Is(err, io.EOF) {
			return to.Close()
		} else if err != nil {
			return err
		}
		content, growth, err := t.content(from)
		if err != nil {
			return err
		}
		entry.Name, entry.Size, entry.Format = t.name(entry.Name), entry.Size+growth, tar.FormatPAX
		if err := to.WriteHeader(entry); err != nil {
			return err
		}
		if _, err := io.Copy(to, content); err != nil {
			return err
		}
	}
}
