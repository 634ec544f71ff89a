package git

import (
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/hostfs"
)

// Scratch is the absolute path of a private temporary folder.
type Scratch string

// NewScratch makes one inside parent, or if that is empty among the system's temporary files.
func NewScratch(parent string) (Scratch, error) {
	pattern := ".berth-"
	if parent == "" {
		parent, pattern = os.TempDir(), "berth-git-"
	}
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, pattern)
	return Scratch(dir), err
}

// Path returns the path of something in it.
func (s Scratch) Path(name string) string { return filepath.Join(string(s), filepath.FromSlash(name)) }

// Write puts a file in it, with its parents.
func (s Scratch) Write(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(s.Path(name)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.Path(name), []byte(content), 0o600)
}

// Remove deletes it.
func (s Scratch) Remove() error { return hostfs.RemoveAll(filepath.Dir(string(s)), string(s)) }

// Init makes an empty repository in it, whose ids are "sha1" or "sha256". That saves starting git for it.
func (s Scratch) Init(name, format string) error {
	config := "[core]\nrepositoryformatversion = 0\n"
	if format != "sha1" {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = " + format + "\n"
	}
	for _, folder := range []string{"/objects/pack", "/refs"} {
		if err := os.MkdirAll(s.Path(name+folder), 0o700); err != nil {
			return err
		}
	}
	if err := s.Write(name+"/config", config); err != nil {
		return err
	}
	return s.Write(name+"/HEAD", "ref: refs/heads/none\n")
}
