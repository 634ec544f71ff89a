package remote

import (
	"context"
	"io"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

const (
	callDescribe   method = "box.describe"
	callListFiles  method = "box.list_files"
	callMakeFolder method = "box.make_folder"
	callMove       method = "box.move"
	callDelete     method = "box.delete"
	callFetch      method = "box.fetch"
	callStore      method = "box.store"
	callWatch      method = "box.watch" // answered once at its start, and again for each change
)

var _ provider.FileManager = (*box)(nil)

func requestAt(at provider.Place, arguments wire.Files) request {
	arguments.User = at.User
	return request{Path: []byte(at.Path), Files: arguments}
}

func (b *box) askForFile(ctx context.Context, m method, r request) (file protocol.FileInfo, _ error) {
	err := b.ask(ctx, m, r, &file)
	return checked(file, err, wire.SoundFile(file))
}

func (b *box) Describe(ctx context.Context, at provider.Place) (protocol.FileInfo, error) {
	return b.askForFile(ctx, callDescribe, requestAt(at, wire.Files{}))
}

func (b *box) List(ctx context.Context, at provider.Place, depth, limit int, after string) (list protocol.FileList, _ error) {
	err := b.ask(ctx, callListFiles, requestAt(at, wire.Files{Depth: depth, Limit: limit, After: after}), &list)
	return checked(list, err, wire.SoundList(list, limit))
}

func (b *box) MakeFolder(ctx context.Context, at provider.Place) (protocol.FileInfo, error) {
	return b.askForFile(ctx, callMakeFolder, requestAt(at, wire.Files{}))
}

func (b *box) Move(ctx context.Context, at provider.Place, to string) (protocol.FileInfo, error) {
	return b.askForFile(ctx, callMove, requestAt(at, wire.Files{To: []byte(to)}))
}

func (b *box) Delete(ctx context.Context, at provider.Place, recursive bool) error {
	return b.ask(ctx, callDelete, requestAt(at, wire.Files{Recursive: recursive}), nil)
}

func (b *box) Fetch(ctx context.Context, at provider.Place, tree bool) (io.ReadCloser, error) {
	return b.download(ctx, callFetch, requestAt(at, wire.Files{Tree: tree}))
}

func (b *box) Store(ctx context.Context, at provider.Place, how provider.Storing, content io.Reader) (path string, _ error) {
	r := requestAt(at, wire.Files{Tree: how.Tree, KeepMode: how.KeepMode, Metadata: how.Metadata})
	r.Mode = how.Mode
	err := b.upload(ctx, callStore, r, content, &path)
	return checked(path, err, wire.SoundPath(path))
}

func (b *box) Watch(ctx context.Context, at provider.Place, recursive, describe bool) (provider.Changes, error) {
	ctx, done := b.during(ctx)
	r := requestAt(at, wire.Files{Recursive: recursive, Describe: describe})
	r.Ref = b.ref
	stream, err := b.p.open(ctx, callWatch, r)
	if err != nil {
		done()
		return nil, b.explain(err)
	}
	watch := changes{stream, done}
	if err := Tame(accepted(stream)); err != nil {
		_ = watch.Close()
		return nil, b.explain(err)
	}
	return watch, nil
}

type changes struct {
	stream *nodelink.Stream
	done   func()
}

func (c changes) Next() (change protocol.FileChange, _ error) {
	err := Tame(c.stream.Await(&change))
	return checked(change, err, wire.SoundChange(change))
}

func (c changes) Close() error {
	defer c.done()
	return c.stream.Close()
}

func (c *served) place() provider.Place {
	return provider.Place{Path: string(c.Path), User: c.Files.User}
}

const noFileManager = "can only copy files"

var fileHandlers = map[method]handler{
	callDescribe: askingBox(noFileManager, func(c *served, b provider.FileManager) (any, error) { return b.Describe(c.ctx, c.place()) }),
	callListFiles: askingBox(noFileManager, func(c *served, b provider.FileManager) (any, error) {
		return b.List(c.ctx, c.place(), c.Files.Depth, c.Files.Limit, c.Files.After)
	}),
	callMakeFolder: askingBox(noFileManager, func(c *served, b provider.FileManager) (any, error) { return b.MakeFolder(c.ctx, c.place()) }),
	callMove: askingBox(noFileManager, func(c *served, b provider.FileManager) (any, error) {
		return b.Move(c.ctx, c.place(), string(c.Files.To))
	}),
	callDelete: askingBox(noFileManager, func(c *served, b provider.FileManager) (any, error) {
		return nil, b.Delete(c.ctx, c.place(), c.Files.Recursive)
	}),
	callFetch: inBox(noFileManager, func(c *served, b provider.FileManager) {
		c.watch()
		c.sendContent(b.Fetch(c.ctx, c.place(), c.Files.Tree))
	}),
	callStore: inBox(noFileManager, func(c *served, b provider.FileManager) {
		how := provider.Storing{Tree: c.Files.Tree, Mode: c.Mode, KeepMode: c.Files.KeepMode, Metadata: c.Files.Metadata}
		c.reply(b.Store(c.ctx, c.place(), how, c.content()))
	}),
	callWatch: inBox(noFileManager, (*served).relayChanges),
}

func (c *served) relayChanges(b provider.FileManager) {
	c.watch()
	watch, err := b.Watch(c.ctx, c.place(), c.Files.Recursive, c.Files.Describe)
	if c.reply(nil, err); err != nil {
		return
	}
	for err == nil {
		var change protocol.FileChange
		change, err = watch.Next()
		c.reply(change, err)
	}
	_ = watch.Close()
	<-c.ctx.Done() // as in sendContent
}
