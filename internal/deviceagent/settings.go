package deviceagent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
)

const maxSettings = 256 << 10

var indented = jsontext.WithIndent("  ")

// Settings are the owner's switches. No server can change them, and they are read again at each use.
type Settings struct {
	protocol.DeviceSwitches
	DevDir     string `json:"devDir"`
	DevRestart string `json:"devRestart"`
	DevRebuild string `json:"devRebuild"`
	// DiskFloorMB, if not 0, takes the place of the usual floor of free space.
	DiskFloorMB uint32 `json:"diskFloorMb"`
}

// SettingsPath is the file that holds them.
func (h Home) SettingsPath() string { return h.path(settingsFile) }

// Settings returns settings that allow nothing if there are none, and with any error.
func (h Home) Settings() (Settings, error) {
	var settings Settings
	file, err := os.Open(h.SettingsPath())
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	} else if err == nil {
		defer file.Close()
		err = decodeSettings(file, &settings)
	}
	if err != nil {
		return Settings{}, protocol.Errorf(protocol.CodeHomeUnusable, "mend it, or delete it and use `berth device set`; until then the device allows nothing",
			"%s cannot be read: %.500v", h.SettingsPath(), err)
	}
	return settings, nil
}

func decodeSettings(from io.Reader, settings *Settings) error {
	stored, err := io.ReadAll(io.LimitReader(from, maxSettings+1))
	switch stored = bytes.TrimPrefix(stored, []byte("\ufeff")); {
	case err != nil:
		return err
	case len(stored) > maxSettings:
		return fmt.Errorf("it has more than %d KiB", maxSettings>>10)
	case bytes.ContainsRune(stored, 0):
		return errors.New("it is in UTF-16, and must be saved as UTF-8")
	case len(bytes.TrimSpace(stored)) == 0:
		return nil
	}
	err = json.Unmarshal(stored, settings, json.RejectUnknownMembers(true))
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return fmt.Errorf("%.60q is no setting", mismatch.JSONPointer.LastToken())
	} else if ok {
		return fmt.Errorf("line %d has a value of the wrong kind", lineOf(stored, mismatch.ByteOffset))
	} else if broken, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d is not JSON: %w", lineOf(stored, broken.ByteOffset), broken.Err)
	}
	for _, dir := range settings.AllowDirs {
		if _, err := Absolute(dir); err != nil {
			return fmt.Errorf("in allowDirs, %w", err)
		}
	}
	return err
}

func lineOf(text []byte, offset int64) int {
	return bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) + 1
}

// ChangeSettings stores what change leaves.
func (h Home) ChangeSettings(ctx context.Context, change func(*Settings) error) (Settings, error) {
	unlock, err := h.lock(ctx, settingsLock)
	if err != nil {
		return Settings{}, err
	}
	defer unlock()
	settings, err := h.Settings()
	if err == nil {
		err = change(&settings)
	}
	if err != nil {
		return settings, err
	}
	return settings, h.write(settingsFile, settings)
}

// Absolute expands ~, and follows the links in as much of a path as exists.
func Absolute(dir string) (string, error) {
	if dir == "~" || strings.HasPrefix(dir, "~/") || strings.HasPrefix(dir, "~"+string(filepath.Separator)) {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		dir = user + dir[1:]
	}
	if !filepath.IsAbs(dir) {
		return "", fmt.Errorf("%.200q is no absolute path on this system", dir)
	}
	dir, missing := filepath.Clean(dir), ""
	for {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			resolved, err := filepath.EvalSymlinks(dir)
			return filepath.Join(resolved, missing), err
		}
		dir, missing = filepath.Dir(dir), filepath.Join(filepath.Base(dir), missing)
	}
}

// Within reports whether one Absolute path is another, or lies below it.
func Within(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// Allow adds a folder, unless it is allowed already.
func (s *Settings) Allow(dir string) (added bool) {
	if added = !s.allows(dir); added {
		s.AllowDirs = append(s.AllowDirs, dir)
	}
	return added
}

func (s *Settings) allows(dir string) bool {
	return slices.ContainsFunc(s.AllowDirs, func(allowed string) bool {
		allowed, err := Absolute(allowed)
		return err == nil && Within(dir, allowed)
	})
}

// refusal is the device's own decision, which trying again does not change.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// admit returns a folder as it really is, if the device may sync it.
func (h Home) admit(settings Settings, dir string) (string, error) {
	dir, err := Absolute(dir)
	if err != nil {
		return "", refusal{err}
	}
	// Compared as files, since some systems have several spellings of a name.
	own, _ := os.Stat(string(h.Dir))
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if info, err := os.Stat(above); err == nil && os.SameFile(info, own) {
			return "", refuse("%s is in berth's own home", dir)
		}
	}
	if !settings.allows(dir) {
		return "", refuse("%s is outside the folders that the device's owner allows; `berth device set --allow-dir` adds one", dir)
	}
	return dir, nil
}
