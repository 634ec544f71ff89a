package client

import (
	"context"
	"io"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

var _ provider.FileManager = (*Box)(nil)

func requestAt(name wire.Call, at provider.Place, arguments wire.Files) wire.Request {
	arguments.User = at.User
	return wire.Request{Call: name, Path: []byte(at.Path), Files: &arguments}
}

// fileAnswer reads a reply and what follows it.
func (c *call) fileAnswer() (answer wire.FileAnswer, _ error) {
	if _, err := c.reply(); err != nil {
		return answer, err
	}
	if err := wire.Read(c.in, &answer, wire.MaxFileAnswer); err != nil {
		return wire.FileAnswer{}, c.broken(err)
	}
	return answer, nil
}

func (b *Box) askAboutFiles(ctx context.Context, request wire.Request) (wire.FileAnswer, error) {
	c, err := b.begin(ctx, request)
	if err != nil {
		return wire.FileAnswer{}, err
	}
	defer c.Close()
	return c.fileAnswer()
}

func (b *Box) askForFile(ctx context.Context, request wire.Request) (protocol.FileInfo, error) {
	answer, err := b.askAboutFiles(ctx, request)
	return checked(answer.File, err, wire.SoundFile(answer.File))
}

// Describe implements provider.FileManager.
func (b *Box) Describe(ctx context.Context, at provider.Place) (protocol.FileInfo, error) {
	return b.askForFile(ctx, requestAt(wire.CallDescribe, at, wire.Files{}))
}

// List implements provider.FileManager.
func (b *Box) List(ctx context.Context, at provider.Place, depth, limit int, after string) (protocol.FileList, error) {
	answer, err := b.askAboutFiles(ctx, requestAt(wire.CallList, at, wire.Files{Depth: depth, Limit: limit, After: after}))
	return checked(answer.List, err, wire.SoundList(answer.List, limit))
}

// MakeFolder implements provider.FileManager.
func (b *Box) MakeFolder(ctx context.Context, at provider.Place) (protocol.FileInfo, error) {
	return b.askForFile(ctx, requestAt(wire.CallMakeFolder, at, wire.Files{}))
}

// Move implements provider.FileManager.
func (b *Box) Move(ctx context.Context, at provider.Place, to string) (protocol.FileInfo, error) {
	return b.askForFile(ctx, requestAt(wire.CallMove, at, wire.Files{To: []byte(to)}))
}

// Delete implements provider.FileManager.
func (b *Box) Delete(ctx context.Context, at provider.Place, recursive bool) error {
	_, err := b.askAboutFiles(ctx, requestAt(wire.CallDelete, at, wire.Files{Recursive: recursive}))
	return err
}

// Fetch implements provider.FileManager.
func (b *Box) Fetch(ctx context.Context, at provider.Place, tree bool) (io.ReadCloser, error) {
	return b.download(ctx, requestAt(wire.CallFetch, at, wire.Files{Tree: tree}))
}

// Store implements provider.FileManager.
func (b *Box) Store(ctx context.Context, at provider.Place, how provider.Storing, content io.Reader) (string, error) {
	request := requestAt(wire.CallStore, at, wire.Files{Tree: how.Tree, KeepMode: how.KeepMode, Metadata: how.Metadata})
	request.Mode = how.Mode
	var answer wire.FileAnswer
	err := b.sendBody(ctx, request, content, func(c *call) (err error) {
		answer, err = c.fileAnswer()
		return err
	})
	return checked(answer.Path, err, wire.SoundPath(answer.Path))
}

// Watch implements provider.FileManager.
func (b *Box) Watch(ctx context.Context, at provider.Place, recursive, describe bool) (provider.Changes, error) {
	c, _, err := b.accepted(ctx, requestAt(wire.CallWatch, at, wire.Files{Recursive: recursive, Describe: describe}))
	if err != nil {
		return nil, err
	}
	return changes{c}, nil
}

type changes struct{ *call }

func (c changes) Next() (protocol.FileChange, error) {
	answer, err := c.fileAnswer()
	return checked(answer.Change, err, wire.SoundChange(answer.Change))
}
