//go:build amd64 || arm64

package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// What a box's folder holds.
const (
	runFile     = "run.jsonl"
	socketFile  = "guest.sock"
	logFile     = "guest.log"
	filesFolder = "files"
	// imageLink holds the pinned name of the box's image, if it has one.
	imageLink = "image"
	// namesFile lists the host names that have an address in this run.
	namesFile = "names"
	// seedingFile is there until the box has all that it starts with.
	seedingFile = "seeding"
	// thawFile is there while a box that should be running is frozen for a snapshot.
	thawFile = "thaw"
)

const maxRefPart = 64

// box is the path of a box's folder. Its name is the whole Ref, so a box has its mark from its first instant to its last.
type box string

// box reports false for a Ref that no box can have.
func (p *local) box(ref provider.Ref) (box, bool) {
	name := ref.Box + "." + ref.Installation + "." + ref.Incarnation
	if ref.Life != 0 {
		name += "." + strconv.Itoa(ref.Life)
	}
	named, ok := refOfFolder(name)
	return box(filepath.Join(p.dir, boxesFolder, name)), ok && named == ref
}

func refOfFolder(name string) (provider.Ref, bool) {
	parts := strings.Split(name, ".")
	var life int
	if len(parts) == 4 {
		if life, _ = strconv.Atoi(parts[3]); life <= 0 || strconv.Itoa(life) != parts[3] {
			return provider.Ref{}, false
		}
		parts = parts[:3]
	}
	if len(parts) != 3 || parts[0] == "" {
		return provider.Ref{}, false
	}
	for _, part := range parts {
		if len(part) > maxRefPart || !providerkit.IsPlain(part, "-_") {
			return provider.Ref{}, false
		}
	}
	return provider.Ref{Box: parts[0], Installation: parts[1], Incarnation: parts[2], Life: life}, true
}

func (b box) path(name string) string { return filepath.Join(string(b), name) }

func (b box) workspace() string { return filepath.Join(string(b), filesFolder, chore.Workspace) }

// run is what one run of a box's processes owns outside its folder. Later versions of berth read it.
type run struct {
	Boot     string       `json:"boot"`
	Guest    string       `json:"guest"` // its program, in guestsFolder
	Base     string       `json:"base"`  // in basesFolder
	Cgroups  cgroup.Group `json:"cgroups"`
	Process  process      `json:"process,omitzero"`
	Notes    []string     `json:"notes,omitzero"`
	Prepared string       `json:"prepared,omitzero"` // by the provider's Variant
}

// record appends the run as a line, and the last whole line counts. It needs no flush: all that it names ends with the
// host's kernel.
func (b box) record(r run) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(b.path(runFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// lastRun returns the zero run for a box that has had none, and provider.ErrNoBox for a missing box.
func (b box) lastRun() (run, error) {
	lines, err := os.ReadFile(b.path(runFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err = os.Stat(string(b)); errors.Is(err, fs.ErrNotExist) {
			return run{}, provider.ErrNoBox
		}
	}
	var last run
	for line := range bytes.Lines(lines) {
		var r run
		if json.Unmarshal(line, &r) == nil {
			last = r
		}
	}
	return last, pathless("read the box's record", err)
}

// running returns the box's run if its guest lives, and otherwise provider.ErrAsleep or provider.ErrNoBox.
func (b box) running() (run, error) {
	r, err := b.lastRun()
	if err != nil {
		return r, err
	}
	guest, err := r.Process.open()
	if err != nil {
		return r, err
	}
	return r, guest.Close()
}
