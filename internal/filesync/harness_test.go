package filesync

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
)

// patience turns a hang into a failure. It measures nothing.
const patience = 2 * time.Minute

// content maps paths to what files hold. A path that ends in a slash is an empty folder, and "-> x" is a link.
type content = map[string]string

// place is a folder that a test works in.
type place struct {
	t    testing.TB
	path string
}

func (p place) at(path string) string { return filepath.Join(p.path, filepath.FromSlash(path)) }

func (p place) write(files content) {
	p.t.Helper()
	for path, text := range files {
		want.NoError(p.t, os.MkdirAll(filepath.Dir(p.at(path)), 0o777))
		if target, link := strings.CutPrefix(text, "-> "); link {
			want.NoError(p.t, os.Symlink(target, p.at(path)))
		} else if strings.HasSuffix(path, "/") {
			want.NoError(p.t, os.MkdirAll(p.at(path), 0o777))
		} else {
			want.NoError(p.t, os.WriteFile(p.at(path), []byte(text), 0o666))
		}
	}
}

func (p place) remove(paths ...string) {
	p.t.Helper()
	for _, path := range paths {
		want.NoError(p.t, os.RemoveAll(p.at(path)))
	}
}

// read overlooks what vanishes while it looks.
func (p place) read() content {
	found := content{}
	_ = filepath.WalkDir(p.path, func(full string, e fs.DirEntry, err error) error {
		path := filepath.ToSlash(strings.TrimPrefix(full, p.path+string(filepath.Separator)))
		switch {
		case err != nil || full == p.path:
		case e.IsDir():
			if inside, _ := os.ReadDir(full); len(inside) == 0 {
				found[path+"/"] = ""
			}
		case e.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(full)
			found[path] = "-> " + target
		case e.Type().IsRegular():
			text, _ := os.ReadFile(full)
			found[path] = string(text)
		}
		return nil
	})
	return found
}

func (p place) holds(files content) {
	p.t.Helper()
	want.Equal(p.t, p.read(), files)
}

func (p place) has(path, text string) bool {
	found, err := os.ReadFile(p.at(path))
	return err == nil && string(found) == text
}

// pair is a session and the two folders that it syncs.
type pair struct {
	*Session
	t           testing.TB
	ctx         context.Context
	cfg         Config
	device, box place
	changed     chan struct{}
	stop        func() error // ends the Run, and returns its error
}

func newPair(t testing.TB, adjust ...func(*Config)) *pair {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	top := t.TempDir()
	p := &pair{t: t, ctx: ctx, changed: make(chan struct{}, 1), stop: func() error { return nil }}
	p.cfg = Config{Local: filepath.Join(top, "device"), Remote: filepath.Join(top, "box"), State: filepath.Join(top, "state"), OnChange: func() {
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}}
	for _, change := range adjust {
		change(&p.cfg)
	}
	p.device, p.box = place{t, p.cfg.Local}, place{t, p.cfg.Remote}
	want.NoError(t, os.MkdirAll(p.cfg.Local, 0o777))
	p.reopen()
	t.Cleanup(func() {
		_ = p.stop()
		want.NoError(t, p.Close())
	})
	return p
}

// synced returns a pair that has these files on both sides, and no Run.
func synced(t testing.TB, files content, adjust ...func(*Config)) *pair {
	p := newPair(t, adjust...)
	p.device.write(files)
	p.sync()
	return p
}

// reopen is a restart of the device's agent.
func (p *pair) reopen() {
	p.t.Helper()
	if p.Session != nil {
		_ = p.stop()
		want.NoError(p.t, p.Close())
	}
	var err error
	p.Session, err = Open(p.cfg)
	want.NoError(p.t, err)
}

func (p *pair) start() { p.startWith(Serve, nil) }

// startWith runs the session against a box's end. Wrap may stand between the session and its connection.
func (p *pair) startWith(serve func(context.Context, io.ReadWriteCloser) error, wrap func(net.Conn) io.ReadWriteCloser) (ended <-chan struct{}) {
	ctx, cancel := context.WithCancel(p.ctx)
	near, far := net.Pipe()
	var conn io.ReadWriteCloser = near
	if wrap != nil {
		conn = wrap(near)
	}
	ran, served, session := make(chan struct{}), make(chan struct{}), p.Session
	var err error
	go func() {
		defer close(served)
		defer far.Close()
		_ = serve(p.ctx, far)
	}()
	go func() {
		defer close(ran)
		err = session.Run(ctx, conn)
	}()
	p.stop = func() error {
		cancel()
		<-ran
		<-served
		return err
	}
	return ran
}

func (p *pair) flush() Status {
	p.t.Helper()
	want.NoError(p.t, p.Flush(p.ctx))
	return p.Status()
}

// trySync is one connection with one flush.
func (p *pair) trySync() error {
	p.start()
	defer p.stop() //nolint:errcheck // it is the cancellation
	return p.Flush(p.ctx)
}

func (p *pair) sync() Status {
	p.t.Helper()
	want.NoError(p.t, p.trySync())
	return p.Status()
}

// await looks again at each change of the status.
func (p *pair) await(what string, holds func() bool) {
	p.t.Helper()
	// Sooner than a watched folder is looked over anyway.
	limit := time.After(reviewInterval - 10*time.Second)
	for !holds() {
		select {
		case <-p.changed:
		case <-limit:
			p.t.Fatalf("waited in vain for %s: %+v\ndevice %.2000v\nbox %.2000v", what, p.Status(), p.device.read(), p.box.read())
		}
	}
}

func (p *pair) bothHold(files content) {
	p.t.Helper()
	p.device.holds(files)
	p.box.holds(files)
}

// eachWay runs a test with the device as the side that acts, and with the box.
func eachWay(t *testing.T, test func(t *testing.T, sidesOf func(*pair) (from, to place))) {
	t.Run("from the device", func(t *testing.T) {
		t.Parallel()
		test(t, func(p *pair) (place, place) { return p.device, p.box })
	})
	t.Run("from the box", func(t *testing.T) {
		t.Parallel()
		test(t, func(p *pair) (place, place) { return p.box, p.device })
	})
}

// tap lets a test see, hold up or cut what passes between the session and its connection.
type tap struct {
	net.Conn
	sending, received func([]byte) error
}

func (c tap) Write(p []byte) (int, error) {
	if c.sending != nil {
		if err := c.sending(p); err != nil {
			return 0, errors.Join(err, c.Close())
		}
	}
	return c.Conn.Write(p)
}

func (c tap) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil && c.received != nil {
		if err := c.received(p[:n]); err != nil {
			return 0, errors.Join(err, c.Close())
		}
	}
	return n, err
}

// trySyncThrough is trySync with a tap. It also returns when the connection fails.
func (p *pair) trySyncThrough(serve func(context.Context, io.ReadWriteCloser) error, through tap) error {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	ended := p.startWith(serve, func(conn net.Conn) io.ReadWriteCloser {
		through.Conn = conn
		return through
	})
	go func() {
		<-ended
		cancel()
	}()
	err := p.Flush(ctx)
	failure := p.stop()
	if want.NoError(p.t, p.ctx.Err()); errors.Is(err, context.Canceled) {
		return failure
	}
	return err
}

// noise is the same for the same seed.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}
