package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"

	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/winpath"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

func (a *Agent) serveFiles(c *call) {
	path := winpath.InGuest(string(c.Path), a.workspace)
	body := &wire.BodyReader{From: c.in}
	switch {
	case !winpath.OnDrive(path):
		c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: "it is not on one of the box's drives"})
	case c.Call == wire.CallWriteFile:
		c.finish(fileFault(tartree.WriteFile(path, fs.FileMode(c.Mode), body)))
	case c.Call == wire.CallWriteTree:
		c.finish(fileFault(unpack(body, path)))
	default:
		serveRead(c, path)
	}
}

func serveRead(c *call, path string) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.finish(&wire.Fault{Kind: wire.FaultNotFound})
	case err != nil:
		c.finish(fileFault(err))
	case c.Call == wire.CallStat:
		file := describeFile(info)
		file.Mode &^= 0o022 // Windows knows only whether it is read-only, which must not make a copy elsewhere writable for all
		c.reply(wire.Reply{File: file})
	case c.Call == wire.CallReadTree && !info.IsDir():
		c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: "it is not a folder"})
	case c.Call == wire.CallReadTree:
		c.sendBody(func(body io.Writer) error { return tartree.Pack(body, path) })
	case !info.Mode().IsRegular():
		c.finish(fileFault(tartree.ErrNotAFile))
	default:
		serveContent(c, path)
	}
}

func serveContent(c *call, path string) {
	file, err := os.Open(path)
	if err != nil {
		c.finish(fileFault(err))
		return
	}
	c.sendBody(func(body io.Writer) error {
		defer file.Close() // before the last reply, since an open file cannot be replaced
		_, err := io.CopyBuffer(body, struct{ io.Reader }{file}, make([]byte, downloadChunk))
		return err
	})
}

func fileFault(err error) *wire.Fault {
	if err == nil {
		return nil
	}
	if errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) {
		return &wire.Fault{Kind: wire.FaultDiskFull}
	}
	if errno, ok := errors.AsType[windows.Errno](err); ok {
		err = errno
	} else if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	}
	return &wire.Fault{Kind: wire.FaultRefused, Reason: wire.Printable(err.Error())}
}
