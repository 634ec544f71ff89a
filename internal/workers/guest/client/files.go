package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const uploadChunk = 128 << 10

// Stat implements provider.Files.
func (b *Box) Stat(ctx context.Context, path string) (protocol.FileInfo, error) {
	reply, err := b.ask(ctx, wire.Request{Call: wire.CallStat, Path: []byte(path)})
	if err != nil {
		return protocol.FileInfo{}, err
	}
	told := reply.File
	if told == nil {
		return protocol.FileInfo{}, errMalformed
	}
	file := protocol.FileInfo{Kind: told.Kind, Size: told.Size, Mode: told.Mode, ModTime: time.Unix(0, told.ModTime).UTC()}
	return checked(file, nil, wire.SoundStat(file))
}

// ReadFile implements provider.Files.
func (b *Box) ReadFile(ctx context.Context, path string) (io.ReadCloser, error) {
	return b.download(ctx, wire.Request{Call: wire.CallReadFile, Path: []byte(path)})
}

// ReadTree implements provider.Files.
func (b *Box) ReadTree(ctx context.Context, path string) (io.ReadCloser, error) {
	return b.download(ctx, wire.Request{Call: wire.CallReadTree, Path: []byte(path)})
}

// WriteFile implements provider.Files.
func (b *Box) WriteFile(ctx context.Context, path string, mode uint32, content io.Reader) error {
	return b.upload(ctx, wire.Request{Call: wire.CallWriteFile, Path: []byte(path), Mode: mode}, content)
}

// WriteTree implements provider.Files.
func (b *Box) WriteTree(ctx context.Context, path string, archive io.Reader) error {
	return b.upload(ctx, wire.Request{Call: wire.CallWriteTree, Path: []byte(path)}, archive)
}

func (b *Box) download(ctx context.Context, request wire.Request) (io.ReadCloser, error) {
	c, _, err := b.accepted(ctx, request)
	if err != nil {
		return nil, err
	}
	return &download{call: c, body: wire.BodyReader{From: c.in}}, nil
}

type download struct {
	*call
	body wire.BodyReader
	end  error
}

func (d *download) Read(p []byte) (int, error) {
	if d.end != nil {
		return 0, d.end
	}
	n, err := d.body.Read(p)
	if errors.Is(err, io.EOF) {
		// The last reply says whether that was all.
		if _, d.end = d.reply(); d.end == nil {
			d.end = io.EOF
		}
	} else if err != nil {
		d.end = d.broken(err)
	}
	return n, d.end
}

func (b *Box) upload(ctx context.Context, request wire.Request, content io.Reader) error {
	return b.sendBody(ctx, request, content, func(c *call) error {
		_, err := c.reply()
		return err
	})
}

func (b *Box) sendBody(ctx context.Context, request wire.Request, content io.Reader, readReply func(*call) error) error {
	c, err := b.begin(ctx, request)
	if err != nil {
		return err
	}
	defer c.Close()
	body := wire.BodyWriter{To: c.conn}
	chunk := make([]byte, uploadChunk)
	for {
		n, readErr := content.Read(chunk)
		if readErr != nil && readErr != io.EOF { // only the bare one is an end
			return readErr
		}
		_, err := body.Write(chunk[:n])
		if err == nil && readErr == nil {
			continue
		}
		if err == nil {
			err = body.End()
		}
		// A guest that refuses hangs up early, and its reply says more than the failed write.
		if refused := readReply(c); refused != nil || err == nil {
			return refused
		}
		return c.broken(err)
	}
}

func fileRefusal(path string, kind wire.FaultKind, reason string) error {
	switch kind {
	case wire.FaultNotFound:
		return protocol.Errorf(protocol.CodeFileNotFound, "check the path; a relative one starts from /workspace", "the box has no %.200q", path)
	case wire.FaultRefused:
		return protocol.Errorf(protocol.CodeFileRefused, "check what the path names; /workspace is always writable", "%.200q in the box: %s", path, reason)
	case wire.FaultExists:
		return protocol.Errorf(protocol.CodeFileExists, "use it, or choose another path", "the box has a folder %.200q already", path)
	case wire.FaultNoUser:
		return errNoUser()
	case wire.FaultWatchLimit:
		return protocol.Errorf(protocol.CodeLimitReached, "watch fewer or smaller folders, and list this one to catch up", "the watch of %.200q: %s", path, reason)
	case wire.FaultDiskFull:
		return protocol.Errorf(protocol.CodeDiskFull, "free some space and try again", "there is no room for %.200q in the box", path)
	}
	return nil
}
