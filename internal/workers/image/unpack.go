package image

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"path"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/decompress"
)

const (
	bufferSize = 256 << 10
	nobody     = 65534
)

// unpacking counts across the layers of an image.
type unpacking struct {
	done, total    int64 // as the layers are sent
	progress       func(done, total int64)
	bytes, entries int64
	folder         []string // of the entry before
}

// Unpack gives apply each layer in turn, and returns the size of all their files. A layer is verified only at its end,
// so whatever apply has made is to be thrown away after an error.
//
// What apply reads is a tar archive of files, folders, pipes, links and whiteouts. Names and the targets of hard links
// are clean and relative, and owners are below 65536. There are no devices, extended attributes or set-id programs.
// Symbolic links may lead anywhere, so apply must follow them only within the image.
func (i *Image) Unpack(ctx context.Context, progress func(done, total int64), apply func(layer io.Reader) error) (size int64, _ error) {
	u := unpacking{progress: progress}
	for _, layer := range i.layers {
		u.total += layer.Size
	}
	for n := range i.layers {
		from, to := io.Pipe()
		applied := make(chan error)
		go func() {
			err := apply(from)
			_ = from.Close()
			applied <- err
		}()
		err := u.layer(ctx, i, n, to)
		to.CloseWithError(err)
		if failure := <-applied; failure != nil && (err == nil || errors.Is(err, io.ErrClosedPipe)) {
			err = failure
		}
		if err != nil {
			return 0, err
		}
	}
	return u.bytes, nil
}

// measured hashes what is read through it, and remembers how that failed.
type measured struct {
	from  io.Reader
	hash  hash.Hash
	count func(n int64) error
	err   error
}

func (m *measured) Read(into []byte) (int, error) {
	n, err := m.from.Read(into)
	m.hash.Write(into[:n])
	if stop := m.count(int64(n)); stop != nil {
		err = stop
	}
	if err != nil && !errors.Is(err, io.EOF) {
		m.err = err
	}
	return n, err
}

func (m *measured) digest() string { return fmt.Sprintf("sha256:%x", m.hash.Sum(nil)) }

func (u *unpacking) layer(ctx context.Context, i *Image, n int, to io.Writer) error {
	d := i.layers[n]
	content, err := i.source.open(ctx, d, false)
	if err != nil {
		return err
	}
	defer content.Close()
	if u.progress != nil {
		u.progress(u.done, u.total)
	}
	sent := &measured{from: io.LimitReader(content, d.Size), hash: sha256.New(), count: func(n int64) error {
		if u.done += n; u.progress != nil {
			u.progress(u.done, u.total)
		}
		return nil
	}}
	var inflated int64
	unpacked := &measured{hash: sha256.New(), count: func(n int64) error {
		if inflated += n; inflated > maxBytes {
			return tooLarge("GiB", maxBytes>>30)
		}
		return ctx.Err()
	}}
	plain, err := decompress.Reader(bufio.NewReaderSize(sent, bufferSize)) // docker save states no media types
	if err == nil {
		defer plain.Close()
		unpacked.from = plain
		err = u.filter(unpacked, to)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case sent.err != nil:
		return fmt.Errorf("the transfer of layer %d was cut off: %w", n+1, sent.err)
	case protocol.CodeOf(err) != "" || errors.Is(err, io.ErrClosedPipe):
		return err
	case err != nil:
		return invalid("the image is corrupt: layer %d is no whole tar archive, plain or in gzip or zstd", n+1)
	case d.Digest != "" && sent.digest() != d.Digest || unpacked.digest() != i.unpacked[n]:
		return invalid("the image is corrupt: layer %d does not have the digest that is stated for it", n+1)
	}
	return nil
}

func (u *unpacking) filter(from io.Reader, to io.Writer) error {
	buffered := bufio.NewWriterSize(to, bufferSize)
	in, out, buffer := tar.NewReader(from), tar.NewWriter(buffered), make([]byte, bufferSize)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if header, err = u.admit(header); err == nil && header != nil {
			if err = out.WriteHeader(header); err == nil && header.Size > 0 {
				_, err = io.CopyBuffer(out, in, buffer)
			}
		}
		if err != nil {
			return err
		}
	}
	// What follows the last entry counts for the digests.
	if _, err := io.Copy(io.Discard, from); err != nil {
		return err
	}
	return errors.Join(out.Close(), buffered.Flush())
}

// admit returns what is kept of an entry, or nil.
func (u *unpacking) admit(h *tar.Header) (*tar.Header, error) {
	name, err := within(h.Name)
	if err != nil {
		return nil, err
	}
	kept := &tar.Header{Typeflag: h.Typeflag, Name: name, Mode: h.Mode & 0o1777, Uid: inBox(h.Uid), Gid: inBox(h.Gid), ModTime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		kept.Typeflag, kept.Size = tar.TypeReg, h.Size
	case tar.TypeDir:
		kept.Mode = h.Mode & 0o3777
	case tar.TypeLink:
		kept.Linkname, err = within(h.Linkname)
	case tar.TypeSymlink:
		if kept.Linkname = h.Linkname; len(h.Linkname) > maxName {
			err = tooLarge("bytes in a link", maxName)
		}
	case tar.TypeFifo:
	case tar.TypeChar, tar.TypeBlock, tar.TypeXGlobalHeader:
		name = "."
	default:
		err = invalid("the image's entry %.100q is of an unknown type", name)
	}
	if hidden, isWhiteout := strings.CutPrefix(path.Base(name), ".wh."); isWhiteout && (hidden == "" || hidden == "." || hidden == "..") {
		err = leadsOut(name)
	}
	if err == nil {
		err = u.count(name, kept.Size)
	}
	if err != nil || name == "." {
		return nil, err
	}
	return kept, nil
}

// count also counts the folders that an entry only implies.
func (u *unpacking) count(name string, size int64) error {
	steps, shared := strings.Split(name, "/"), 0
	for shared < min(len(steps)-1, len(u.folder)) && steps[shared] == u.folder[shared] {
		shared++
	}
	u.folder, u.entries, u.bytes = steps, u.entries+int64(len(steps)-shared), u.bytes+min(size, maxBytes+1)
	switch {
	case len(steps) > maxDepth:
		return tooLarge("folders within each other", maxDepth)
	case u.entries > maxEntries:
		return tooLarge("entries", maxEntries)
	case u.bytes > maxBytes:
		return tooLarge("GiB", maxBytes>>30)
	}
	return nil
}

// within takes an absolute name to start at the image's root, as some builders write those.
func within(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return "", leadsOut(name)
	} else if len(clean) > maxName {
		return "", tooLarge("bytes in a name", maxName)
	}
	return clean, nil
}

func leadsOut(name string) error {
	return invalid("the image's entry %.100q leads out of its folder", name)
}

func inBox(id int) int {
	if id < 0 || id > nobody {
		return nobody
	}
	return id
}
