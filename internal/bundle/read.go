package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

func damaged(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeFileRefused, "export the box again with `berth env export`; pack a bundle that you have changed with `tar -C FOLDER -czf FILE .`",
		"the file is no whole bundle: %s", fmt.Sprintf(format, args...))
}

func errCutOff() error { return damaged("it is cut off or altered") }

// Reader reads a bundle from its start to its end. Its entries may be in any order, as after it was unpacked and packed again.
type Reader struct {
	// Contents is there once Workspace has returned.
	Contents
	zipped  io.Reader
	entries *tar.Reader
}

// Open refuses what is not gzipped, since only gzip's checksum tells that a bundle is whole.
func Open(from io.Reader) (*Reader, error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return nil, damaged("it is not gzipped")
	}
	return &Reader{zipped: zipped, entries: tar.NewReader(zipped)}, nil
}

// Workspace writes the workspace as a tar archive, and reads the rest. The archive gets its end mark only if the
// bundle's checksum is right.
func (r *Reader) Workspace(to io.Writer) error {
	w := tar.NewWriter(to)
	for {
		header, err := r.entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return errCutOff()
		}
		if err := r.entry(header, w); err != nil {
			return err
		}
	}
	if _, err := io.CopyN(io.Discard, r.zipped, MaxPart); err != io.EOF { //nolint:errorlint // io.CopyN returns it as it is
		return errCutOff()
	} else if r.Format == 0 {
		return damaged("it lacks %s", aboutName)
	}
	return w.Close()
}

func (r *Reader) entry(header *tar.Header, workspace *tar.Writer) (err error) {
	switch name := path.Clean(header.Name); {
	case name == aboutName:
		return r.readAbout(header)
	case name == historyName:
		r.History, err = r.part(header)
		return err
	case name == leftOutName:
		return r.decode(header, &r.LeftOut)
	case name == "." || name+"/" == workspacePrefix || header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case name == ".DS_Store" || strings.HasPrefix(name, "._"): // which macOS puts beside the others
		return nil
	}
	if header.Name, err = inWorkspace(header.Name); err == nil && header.Typeflag == tar.TypeLink {
		header.Linkname, err = inWorkspace(header.Linkname)
	}
	if header.Format = tar.FormatPAX; err != nil {
		return err
	}
	if tar.NewWriter(io.Discard).WriteHeader(header) != nil {
		return damaged("its entry %.100q is of a kind that no workspace can have", header.Name)
	}
	if err := workspace.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(workspace, wholeOrDamaged{r.entries})
	return err
}

func inWorkspace(name string) (string, error) {
	within, inside := strings.CutPrefix(path.Clean(name), workspacePrefix)
	if !inside {
		return "", damaged("its entry %.100q is not in the folder %s, or leads out of it", name, workspacePrefix)
	}
	return within, nil
}

func (r *Reader) readAbout(header *tar.Header) error {
	r.About = About{}
	switch err := r.decode(header, &r.About); {
	case r.Format > format: // whose other fields may have changed
		return protocol.Errorf(protocol.CodeFormatTooNew, "import it with a newer berth", "the bundle has format %d, and this berth reads %d", r.Format, format)
	case err != nil:
		return err
	case r.Format < 1:
		return damaged("%s states no format", aboutName)
	}
	return nil
}

func (r *Reader) decode(header *tar.Header, into any) error {
	text, err := r.part(header)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), into); err != nil {
		return damaged("%s is not the JSON that belongs there, in UTF-8: %.200s", path.Base(header.Name), err.Error())
	}
	return nil
}

func (r *Reader) part(header *tar.Header) ([]byte, error) {
	if header.Size > MaxPart {
		return nil, damaged("%s has more than %d MiB", path.Base(header.Name), MaxPart>>20)
	}
	return io.ReadAll(wholeOrDamaged{r.entries})
}

// wholeOrDamaged tells a failure of the bundle from one of where it is copied to.
type wholeOrDamaged struct{ io.Reader }

func (r wholeOrDamaged) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errCutOff()
	}
	return n, err
}
