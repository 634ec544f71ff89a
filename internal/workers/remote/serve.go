package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/workers/provider"
)

// Config says what is served.
type Config struct {
	Providers []provider.Provider
	// As, if set, is the id that the only provider goes by.
	As string
	// PublicPulls takes no pull as trusted, whatever the caller says.
	PublicPulls bool
	// Scratch is a folder for content that a provider needs as a file. A crash leaves such files behind.
	Scratch string
	// Around, if set, gets the note of ForExec before the command starts. What it returns is called once the wait for
	// the command is over, before the result is sent.
	Around func(note jsontext.Value) (after func())
}

// Serve adds the calls of a Provider to routes, and returns what New needs for each.
func Serve(routes nodelink.Routes, config Config) (described []Description) {
	byID := map[string]provider.Provider{}
	for _, p := range config.Providers {
		one := describe(p)
		one.ID = cmp.Or(config.As, one.ID)
		byID[one.ID], described = p, append(described, one)
	}
	for _, handlers := range []map[method]handler{providerHandlers, boxHandlers, fileHandlers, processHandlers, imageHandlers} {
		for m, handle := range handlers {
			m.onLink().HandleStream(routes, func(ctx context.Context, r request, stream *nodelink.Stream) {
				c := &served{request: r, config: &config, stream: stream, p: byID[r.Provider]}
				c.ctx, c.cancel = context.WithCancel(ctx)
				defer c.cancel()
				if c.p == nil {
					c.reply(nil, protocol.Errorf(protocol.CodeProviderUnknown, "choose another provider", "the node has no provider %.70q", r.Provider))
					return
				}
				handle(c)
			})
		}
	}
	return described
}

// served is one call.
type served struct {
	request
	config *Config
	p      provider.Provider
	stream *nodelink.Stream
	ctx    context.Context
	cancel context.CancelFunc
}

type handler func(*served)

// watch ends the context when the caller hangs up or says to stop. Nothing else may be read from then on.
func (c *served) watch() {
	go func() {
		_, _ = c.stream.Read(make([]byte, 1))
		c.cancel()
	}()
}

func (c *served) reply(answer any, err error) {
	_ = c.stream.Reply(answer, err) // a caller who has left needs none
}

// content returns what follows the request, and watches once that has ended.
func (c *served) content() io.Reader { return watchAtEnd{c.stream.Content(), sync.OnceFunc(c.watch)} }

type watchAtEnd struct {
	from  io.Reader
	watch func()
}

func (w watchAtEnd) Read(into []byte) (int, error) {
	n, err := w.from.Read(into)
	if err != nil {
		w.watch()
	}
	return n, err
}

// spool keeps the content in a file until discard is called.
func (c *served) spool() (_ *os.File, discard func(), _ error) {
	if err := os.MkdirAll(c.config.Scratch, 0o700); err != nil {
		return nil, nil, err
	}
	file, err := os.CreateTemp(c.config.Scratch, "content")
	if err != nil {
		return nil, nil, err
	}
	discard = func() { _, _ = file.Close(), os.Remove(file.Name()) }
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, c.content(), make([]byte, maxChunk)); err != nil {
		discard()
		return nil, nil, err
	}
	return file, discard, nil
}

// sendContent comes after watch. It waits for the hang-up, since a stream that is closed first is reset after a while,
// and a slow reader would lose the rest.
func (c *served) sendContent(content io.ReadCloser, err error) {
	if c.reply(nil, err); err != nil {
		return
	}
	release := sync.OnceFunc(func() { _, _ = c.stream.Close(), content.Close() })
	defer release()
	defer context.AfterFunc(c.ctx, release)()
	_ = c.stream.SendContent(content) // which tells the caller of a failure
	<-c.ctx.Done()
}

// with serves a call that needs the provider to be a T.
func with[T any](handle func(*served, T)) handler {
	return func(c *served) {
		if able, can := c.p.(T); can {
			handle(c, able)
		} else {
			c.reply(nil, lacks("cannot do that on its node", tryAnother))
		}
	}
}

// answering is with, for a call that has only its request and its answer.
func answering[T any](answer func(*served, T) (any, error)) handler {
	return with(func(c *served, able T) {
		c.watch()
		c.reply(answer(c, able))
	})
}

func doing[T any](do func(*served, T) error) handler {
	return answering(func(c *served, able T) (any, error) { return nil, do(c, able) })
}

func reading[T any](open func(*served, T) (io.ReadCloser, error)) handler {
	return with(func(c *served, able T) {
		c.watch()
		c.sendContent(open(c, able))
	})
}

var providerHandlers = map[method]handler{
	callCheck:  answering(func(c *served, p provider.Provider) (any, error) { return p.Check(c.ctx), nil }),
	callBoot:   func(c *served) { c.reply(c.boot()) },
	callPause:  doing(func(c *served, p provider.Provider) error { return p.Pause(c.ctx, c.Ref) }),
	callResume: doing(func(c *served, p provider.Provider) error { return p.Resume(c.ctx, c.Ref) }),
	callProbe:  answering(func(c *served, p provider.Provider) (any, error) { return p.Probe(c.ctx, c.Ref) }),
	callRemove: doing(func(c *served, p provider.Provider) error { return p.Remove(c.ctx, c.Ref) }),
	callList:   answering(func(c *served, p provider.Provider) (any, error) { return p.List(c.ctx) }),

	callSleep:   doing(func(c *served, p provider.Sleeper) error { return p.Sleep(c.ctx, c.Ref) }),
	callReshape: doing(func(c *served, p provider.Shaper) error { return p.Reshape(c.ctx, c.Spec) }),
	callMeasure: answering(func(c *served, p provider.Meter) (any, error) { return p.Measure(c.ctx, c.Ref) }),
	callEdit:    with(func(c *served, p provider.Editor) { c.reply(nil, c.edit(p)) }),

	callRemoveKeeping: answering(func(c *served, p provider.Keeper) (any, error) { return p.RemoveKeeping(c.ctx, c.Ref, c.Name) }),
	callSnapshot:      doing(func(c *served, p provider.Keeper) error { return p.Snapshot(c.ctx, c.Ref, c.Name) }),
	callReadWorkspace: reading(func(c *served, p provider.Keeper) (io.ReadCloser, error) { return p.ReadWorkspace(c.ctx, c.Ref) }),
	callReadSaved:     reading(func(c *served, p provider.Keeper) (io.ReadCloser, error) { return p.ReadSaved(c.ctx, c.Name) }),
	callDeleteSaved:   doing(func(c *served, p provider.Keeper) error { return p.DeleteSaved(c.ctx, c.Name) }),
	callMark:          doing(func(c *served, p provider.Marker) error { return p.Mark(c.ctx, c.Ref, c.Name, c.Earlier) }),
	callUnchanged:     answering(func(c *served, p provider.Marker) (any, error) { return p.Unchanged(c.ctx, c.Ref, c.Name) }),

	callExport:    with((*served).export),
	callImport:    with(func(c *served, p local.Carrier) { c.reply(nil, p.ImportSaved(c.ctx, c.Name, c.content())) }),
	callDeleteAll: doing(func(c *served, p local.Carrier) error { return p.DeleteAllSaved(c.ctx) }),
	callReceive:   with(func(c *served, p local.Receiver) { c.reply(nil, p.ReceiveSaved(c.ctx, c.Name, c.Earlier, c.content())) }),
}

// boot takes no path from the caller for the archive.
func (c *served) boot() (any, error) {
	spec := c.Spec
	switch {
	case spec.Seed.Archive != "":
		spec.Seed.Archive = filepath.Join(c.config.Scratch, goneArchive)
		c.watch()
	case c.Archive:
		archive, discard, err := c.spool()
		if err != nil {
			return nil, err
		}
		defer discard()
		spec.Seed.Archive = archive.Name()
	default:
		c.watch()
	}
	return c.p.Boot(c.ctx, spec)
}

func (c *served) edit(p provider.Editor) error {
	var list []edit
	if err := c.stream.Receive(&list, maxBody); err != nil {
		return err
	}
	contents, discard, err := c.spool()
	if err != nil {
		return err
	}
	defer discard()
	edits, offset := make([]provider.Edit, len(list)), int64(0)
	for i, e := range list {
		size := max(e.Becomes.Size, 0)
		edits[i] = provider.Edit{Path: string(e.Path), Was: e.Was, Becomes: e.Becomes, Content: io.NewSectionReader(contents, offset, size)}
		offset += size
	}
	return p.Edit(c.ctx, c.Ref, edits)
}

func (c *served) export(p local.Carrier) {
	c.watch()
	content, sink := io.Pipe()
	var exporting sync.WaitGroup
	defer exporting.Wait()
	exporting.Go(func() {
		err := p.ExportSaved(c.ctx, c.Name, c.Earlier, sink)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		sink.CloseWithError(err)
	})
	c.sendContent(content, nil)
}
