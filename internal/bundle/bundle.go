// Package bundle writes and reads a box as one file: its settings, its history and its workspace, without credentials.
//
// A bundle is a gzipped tar archive of bundle.json, history.jsonl, the folder workspace and left-out.json.
// One that is read is not trusted: nothing in it becomes a path on this machine.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"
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
