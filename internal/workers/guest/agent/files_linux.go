package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

func (c *call) path() string { return inBox(string(c.Path), workspace) }

// openInBox follows none of the links in /proc, through which a link planted in the box could lead to the guest's own
// descriptors. gVisor may lack that call, and there the guest holds no file or folder that is not the box's.
func openInBox(path string, flags uint64) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if !errors.Is(err, unix.ENOSYS) {
		return fd, err
	}
	// gVisor also follows a link that is opened as a folder, whatever the flags say.
	if _, err := os.Readlink(path); err == nil && flags&unix.O_NOFOLLOW != 0 {
		return 0, unix.ELOOP
	}
	return unix.Open(path, int(flags)|unix.O_CLOEXEC, 0)
}

// locate opens a path without touching what it names.
func locate(path string) (*os.File, fs.FileInfo, error) {
	fd, err := openInBox(path, unix.O_PATH)
	if err != nil {
		return nil, nil, err
	}
	place := os.NewFile(uintptr(fd), path)
	info, err := place.Stat()
	if err != nil {
		_ = place.Close()
		return nil, nil, err
	}
	return place, info, nil
}

func serveStat(c *call) {
	place, info, err := locate(c.path())
	if err != nil {
		c.finish(readFault(err))
		return
	}
	_ = place.Close()
	c.reply(wire.Reply{File: describeFile(info)})
}

func serveReadFile(c *call) {
	file, err := openRegular(c.path())
	if err != nil {
		c.finish(readFault(err))
		return
	}
	defer file.Close()
	c.sendBody(func(body io.Writer) error {
		_, err := io.CopyBuffer(body, struct{ io.Reader }{file}, make([]byte, downloadChunk))
		return err
	})
}

func openRegular(path string) (*os.File, error) {
	place, info, err := locate(path)
	if err != nil {
		return nil, err
	}
	defer place.Close()
	if !info.Mode().IsRegular() {
		return nil, tartree.ErrNotAFile
	}
	return os.Open(through(place))
}

func serveReadTree(c *call) {
	place, info, err := locate(c.path())
	if err != nil {
		c.finish(readFault(err))
		return
	}
	_ = place.Close()
	if !info.IsDir() {
		c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: "it is not a folder"})
		return
	}
	c.sendBody(func(body io.Writer) error { return tartree.Pack(body, c.path()) })
}

func serveWriteFile(c *call) {
	c.finish(fileFault(tartree.WriteFile(c.path(), fs.FileMode(c.Mode), &wire.BodyReader{From: c.in})))
}

func serveWriteTree(c *call) { c.finish(fileFault(unpack(&wire.BodyReader{From: c.in}, c.path()))) }

func readFault(err error) *wire.Fault {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return &wire.Fault{Kind: wire.FaultNotFound}
	}
	return fileFault(err)
}

func fileFault(err error) *wire.Fault {
	if err == nil {
		return nil
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return &wire.Fault{Kind: wire.FaultDiskFull}
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	} else if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	}
	return &wire.Fault{Kind: wire.FaultRefused, Reason: wire.Printable(err.Error())}
}
