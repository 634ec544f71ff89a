package remote

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

const (
	noPorts     = "cannot reach ports"
	noTerminals = "has no terminals"
	tryAnother  = "use a box of another provider"
)

// inBox serves a call that needs a box which is a T. lacking says what one that is not cannot do.
func inBox[T any](lacking string, handle func(*served, T)) handler {
	return func(c *served) {
		guest, err := c.p.Connect(c.ctx, c.Ref)
		if err != nil {
			c.reply(nil, err)
			return
		}
		defer guest.Close()
		if able, can := guest.(T); can {
			handle(c, able)
		} else {
			c.reply(nil, lacks(lacking, tryAnother))
		}
	}
}

func askingBox[T any](lacking string, answer func(*served, T) (any, error)) handler {
	return inBox(lacking, func(c *served, able T) {
		c.watch()
		c.reply(answer(c, able))
	})
}

var boxHandlers = map[method]handler{
	callConnect: askingBox("", func(*served, provider.Box) (any, error) { return nil, nil }),
	callStart:   func(c *served) { c.start(false) },
	callRun:     func(c *served) { c.start(true) },
	callStream:  inBox("", (*served).relayFrames),
	callWait:    askingBox("", func(c *served, b provider.Box) (any, error) { return b.Wait(c.ctx, c.Exec) }),
	callForget:  askingBox("", func(c *served, b provider.Box) (any, error) { return nil, b.Forget(c.ctx, c.Exec) }),
	callCancel: askingBox("", func(c *served, b provider.Box) (any, error) {
		return nil, b.Cancel(c.ctx, c.Exec, provider.Cancellation{Signal: c.Cancel.Signal, Grace: time.Duration(c.Cancel.GraceNs), Abandon: c.Cancel.Abandon})
	}),

	callStat: askingBox("", func(c *served, b provider.Box) (any, error) { return b.Stat(c.ctx, string(c.Path)) }),
	callReadFile: inBox("", func(c *served, b provider.Box) {
		c.watch()
		c.sendContent(b.ReadFile(c.ctx, string(c.Path)))
	}),
	callReadTree: inBox("", func(c *served, b provider.Box) {
		c.watch()
		c.sendContent(b.ReadTree(c.ctx, string(c.Path)))
	}),
	callWriteFile: inBox("", func(c *served, b provider.Box) { c.reply(nil, b.WriteFile(c.ctx, string(c.Path), c.Mode, c.content())) }),
	callWriteTree: inBox("", func(c *served, b provider.Box) { c.reply(nil, b.WriteTree(c.ctx, string(c.Path), c.content())) }),

	callDial:      inBox(noPorts, func(c *served, b provider.Dialer) { c.relay(b.Dial(c.ctx, c.Port)) }),
	callListening: askingBox(noPorts, func(c *served, b provider.PortLister) (any, error) { return b.Listening(c.ctx) }),
	callSync:      inBox("cannot sync folders", func(c *served, b provider.Syncer) { c.relay(b.OpenSync(c.ctx)) }),
	callTerminal:  inBox(noTerminals, func(c *served, b provider.Terminals) { c.relay(b.Terminal(c.ctx, c.Exec)) }),
	callRecording: askingBox(noTerminals, func(c *served, b provider.Terminals) (any, error) { return b.Recording(c.ctx, c.Exec) }),
}

func (c *served) start(thenWait bool) {
	var cmd command
	if err := c.stream.Receive(&cmd, maxBody); err != nil {
		c.reply(nil, err)
		return
	}
	c.watch()
	guest, err := c.p.Connect(c.ctx, c.Ref)
	if errors.Is(err, provider.ErrAsleep) {
		c.reply(started{FoundAsleep: true}, nil)
		return
	} else if err != nil {
		c.reply(nil, err)
		return
	}
	defer guest.Close()
	if _, has := guest.(provider.Terminals); cmd.Terminal != nil && !has {
		c.reply(nil, lacks(noTerminals, "run the command without a terminal, or use another provider"))
		return
	}
	if _, has := guest.(provider.Processes); cmd.Process != nil && !has {
		c.reply(nil, lacks(noProcesses, tryAnother))
		return
	}
	after := func() {}
	if thenWait && c.config.Around != nil {
		after = c.config.Around(c.Note)
	}
	err = guest.Start(c.ctx, cmd.unpack())
	if c.reply(started{}, err); err == nil && thenWait {
		result, err := guest.Wait(c.ctx, cmd.ID)
		after()
		c.reply(result, err)
	}
}

// join runs both directions of a pipe. Each returns nil at the true end of what it reads, and any failure cuts both.
func (c *served) join(conn io.Closer, fromBox, toBox func(*pipe) error) {
	p := &pipe{stream: c.stream}
	release := sync.OnceFunc(func() { _, _ = p.Close(), conn.Close() })
	defer release()
	defer context.AfterFunc(c.ctx, release)()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		if fromBox(p) != nil || p.CloseWrite() != nil {
			c.cancel()
		}
	})
	switch err := toBox(p); {
	case err == nil:
		c.watch()
		<-c.ctx.Done()
	case p.readErr != nil:
		c.cancel()
	default: // the box reads no more, but what it has written is still to be sent
		go func() {
			_, _ = io.Copy(io.Discard, io.LimitReader(c.stream, maxIgnored))
			c.cancel()
		}()
		<-c.ctx.Done()
	}
}

// maxIgnored is how much a caller may send to a box that reads no more, before it is cut off.
const maxIgnored = 16 << 20

func (c *served) relay(conn io.ReadWriteCloser, err error) {
	if c.reply(nil, err); err != nil {
		return
	}
	c.join(conn, func(p *pipe) error {
		_, err := io.Copy(struct{ io.Writer }{p}, struct{ io.Reader }{conn})
		return err
	}, func(p *pipe) error {
		_, err := io.Copy(writerFunc(func(data []byte) (n int, err error) {
			err = p.knocking(func() error {
				n, err = conn.Write(data)
				return err
			}, c.cancel)
			return n, err
		}), p)
		if tunnel, ends := conn.(provider.Tunnel); ends && err == nil {
			_ = tunnel.CloseWrite() // a program that has left needs no end
		}
		return err
	})
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func (c *served) relayFrames(b provider.Box) {
	guest, err := b.Stream(c.ctx, c.Exec)
	if c.reply(nil, err); err != nil {
		return
	}
	c.join(guest, func(p *pipe) error {
		for out := (&frames{pipe: p}); ; {
			frame, err := guest.Receive()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				err = out.Send(frame)
			}
			if err != nil {
				return err
			}
		}
	}, func(p *pipe) error {
		for {
			frame, err := protocol.ReadFrame(p)
			if err == nil {
				err = p.knocking(func() error { return guest.Send(frame) }, c.cancel)
			}
			if err != nil {
				return err
			}
		}
	})
}
