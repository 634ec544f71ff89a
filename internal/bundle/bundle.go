// Package bundle writes and reads a box as one file: its settings, its history and its workspace, without credentials.
//
// A bundle is a gzipped tar archive of bundle.json, history.jsonl, the folder workspace and left-out.json, in that order.
// One that is read is not trusted: nothing in it becomes a path on this machine.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	format = 1

	aboutName       = "bundle.json"
	historyName     = "history.jsonl"
	workspacePrefix = "workspace/"
	leftOutName     = "left-out.json"

	// MaxPart is the size of the history, and of each other part but the workspace.
	MaxPart = 64 << 20
)

// About is the settings of a box that can go with it.
type About struct {
	Format     int       `json:"format"`
	ExportedAt time.Time `json:"exportedAt"`
	Box        string    `json:"box"`
	Name       string    `json:"name,omitempty"`
	Image      string    `json:"image,omitempty"`
	CPUs       float64   `json:"cpus,omitzero"`
	MemoryMB   int64     `json:"memoryMb,omitzero"`
	User       string    `json:"user,omitempty"`
	Blocks     []Block   `json:"blocks,omitempty"`
}

// Block is one of an environment's.
type Block struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// LeftOut is something of the box's that is not in the bundle, or not in the box that is made of it.
type LeftOut struct {
	Kind   string `json:"kind"`
	Name   string `json:"name,omitempty"`
	Remedy string `json:"remedy"`
}

// Contents is all but the workspace.
type Contents struct {
	About
	History []byte
	LeftOut []LeftOut
}

// Write writes a bundle with a workspace that is a tar archive, and returns all that has been left out.
func Write(to io.Writer, c Contents, workspace io.Reader) ([]LeftOut, error) {
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // which is a level
	w := tar.NewWriter(zipped)
	c.Format = format
	if err := errors.Join(putJSON(w, aboutName, c.About, c.ExportedAt), put(w, historyName, c.History, c.ExportedAt)); err != nil {
		return nil, err
	}
	files, err := copyWorkspace(w, tar.NewReader(workspace))
	if err != nil {
		return nil, err
	}
	leftOut := slices.Concat(c.LeftOut, files)
	return leftOut, errors.Join(putJSON(w, leftOutName, leftOut, c.ExportedAt), w.Close(), zipped.Close())
}

func putJSON(w *tar.Writer, name string, value any, at time.Time) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return put(w, name, append(encoded, '\n'), at)
}

func put(w *tar.Writer, name string, content []byte, at time.Time) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), ModTime: at}); err != nil {
		return err
	}
	_, err := w.Write(content)
	return err
}

func damaged(what string) error {
	return protocol.Errorf(protocol.CodeFileRefused, "export the box again with `berth env export`", "the file is no whole bundle: %s", what)
}

// Reader reads a bundle from its start to its end.
type Reader struct {
	Contents
	zipped  io.Reader
	entries *tar.Reader
}

// Open reads a bundle up to its workspace.
func Open(from io.Reader) (*Reader, error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return nil, damaged("it is not gzipped")
	}
	r := &Reader{zipped: zipped, entries: tar.NewReader(zipped)}
	about, err := r.nextPart(aboutName)
	switch {
	case err != nil:
		return nil, err
	case json.Unmarshal(about, &r.About) != nil || r.Format < 1:
		return nil, damaged(aboutName + " cannot be read")
	case r.Format > format:
		return nil, protocol.Errorf(protocol.CodeFormatTooNew, "import it with a newer berth", "the bundle has format %d, and this berth reads %d", r.Format, format)
	}
	r.History, err = r.nextPart(historyName)
	return r, err
}

func (r *Reader) nextPart(name string) ([]byte, error) {
	header, err := r.entries.Next()
	if err != nil || header.Name != name {
		return nil, damaged("it lacks " + name)
	}
	return r.part(header)
}

func (r *Reader) part(header *tar.Header) ([]byte, error) {
	if header.Size > MaxPart {
		return nil, damaged(header.Name + " is too large")
	}
	content, err := io.ReadAll(r.entries)
	if err != nil {
		return nil, damaged(err.Error())
	}
	return content, nil
}

// Workspace writes the workspace as a tar archive, and reads the rest. The archive gets its end mark only if the
// bundle's checksum is right.
func (r *Reader) Workspace(to io.Writer) error {
	w := tar.NewWriter(to)
	for {
		header, err := r.entries.Next()
		if err != nil {
			return damaged("it is cut off or altered")
		}
		name, inside := strings.CutPrefix(header.Name, workspacePrefix)
		switch {
		case header.Name == leftOutName:
			if err := r.finish(header); err != nil {
				return err
			}
			return w.Close()
		case !inside || path.IsAbs(name) || strings.HasPrefix(path.Clean(name)+"/", "../"):
			return damaged("an entry leads out of the workspace")
		}
		header.Name, header.Format = name, tar.FormatPAX
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(w, wholeOrDamaged{r.entries}); err != nil {
			return err
		}
	}
}

func (r *Reader) finish(leftOut *tar.Header) error {
	encoded, err := r.part(leftOut)
	if err != nil {
		return err
	} else if json.Unmarshal(encoded, &r.LeftOut) != nil {
		return damaged(leftOutName + " cannot be read")
	}
	if _, err := io.CopyN(io.Discard, r.zipped, MaxPart); err != io.EOF { //nolint:errorlint // io.CopyN returns it as it is
		return damaged("it is cut off or altered")
	}
	return nil
}

// wholeOrDamaged tells a failure of the bundle from one of where it is copied to.
type wholeOrDamaged struct{ io.Reader }

func (r wholeOrDamaged) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged("it is cut off or altered")
	}
	return n, err
}
