package remote

import (
	"context"
	"errors"
	"io"

	"github.com/berthworks/berth/internal/nodelink"
)

func (p *Provider) open(ctx context.Context, m method, r request) (*nodelink.Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.Provider = p.described.ID
	return m.onLink().Open(ctx, p.link, r)
}

// ask makes a call that can simply be dropped when ctx ends. The answer may be nil.
func (p *Provider) ask(ctx context.Context, m method, r request, answer any) error {
	stream, err := p.open(ctx, m, r)
	if err != nil {
		return err
	}
	defer stream.Close()
	return Tame(stream.Await(answer))
}

// change makes a call that leaves something behind. When ctx ends it tells the provider to stop, and still waits for
// the answer, as a caller in the provider's own process would. So whatever is sent to undo the call comes after it.
func (p *Provider) change(ctx context.Context, m method, r request, send func(*nodelink.Stream) error, answer any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stream, err := p.open(context.WithoutCancel(ctx), m, r)
	if err != nil {
		return err
	}
	defer stream.Close()
	var ignore func() bool
	err = exchange(stream, answer, func() (err error) {
		if send != nil {
			err = send(stream)
		}
		ignore = context.AfterFunc(ctx, func() { _, _ = stream.Write([]byte{0}) })
		return err
	})
	if ignore(); err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// exchange awaits the answer while it sends, since an end that has answered early reads no more.
func exchange(stream *nodelink.Stream, answer any, send func() error) error {
	answered := make(chan error, 1)
	go func() {
		answered <- stream.Await(answer)
		_ = stream.Close()
	}()
	sendErr := send()
	err := <-answered
	if own, isOwn := errors.AsType[unreadable](sendErr); isOwn && err != nil {
		return own.error
	}
	return Tame(err)
}

// unreadable marks the failure of the caller's own reader, which says more than the answer that it causes.
type unreadable struct{ error }

// source fails once its context has ended.
type source struct {
	ctx  context.Context
	from io.Reader
}

func (s source) Read(into []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, unreadable{err}
	}
	n, err := s.from.Read(into)
	if err != nil && err != io.EOF { // only the bare one is an end
		err = unreadable{err}
	}
	return n, err
}

func sending(ctx context.Context, content io.Reader) func(*nodelink.Stream) error {
	return func(stream *nodelink.Stream) error { return stream.SendContent(source{ctx, content}) }
}

// download returns content that lasts no longer than ctx.
func (p *Provider) download(ctx context.Context, m method, r request) (io.ReadCloser, error) {
	stream, err := p.open(ctx, m, r)
	if err != nil {
		return nil, err
	}
	if err := stream.Await(nil); err != nil {
		_ = stream.Close()
		return nil, Tame(err)
	}
	return readCloser{tamedReader{stream.Content()}, stream.Close}, nil
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
