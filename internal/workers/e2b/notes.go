package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/workers/provider"
)

// What the provider's folder holds.
const (
	boxesFolder = "boxes"
	savedFolder = "saved"
	// accountsFile has, for each account, the latest box that used it. That is all that its key can be asked for by.
	accountsFile = "accounts.json"
)

// note is what the cloud cannot say of a box. It is written before the sandbox is made, and later versions of berth read it.
type note struct {
	// Sandbox is the one that counts, should a create that got no answer have left two.
	Sandbox string `json:"sandbox,omitzero"`
	// Key is the fingerprint of the key that last saw it.
	Key string `json:"key"`
	// Doubt says that a create got no answer.
	Doubt bool `json:"doubt,omitzero"`
	// HalfMade holds until the box has all that it starts with.
	HalfMade bool   `json:"halfMade,omitzero"`
	Boot     string `json:"boot,omitzero"`
	// Stopped is Paused or Asleep if berth has asked for that.
	Stopped provider.State `json:"stopped,omitzero"`
	// Origin is the digest of the workspace as it began. Without one it counts as changed.
	Origin string `json:"origin,omitzero"`
}

func (n note) exists() bool { return n != note{} }

type notes struct {
	dir      string
	accounts sync.Mutex
}

func (n *notes) path(ref provider.Ref) string {
	return filepath.Join(n.dir, boxesFolder, fmt.Sprintf("%s.%s.%s.%d", ref.Box, ref.Installation, ref.Incarnation, ref.Life))
}

// read leaves into as it is for a file that is missing.
func read(path string, into any) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		_ = json.Unmarshal(text, into) // a damaged note is as good as none: the sandbox has the box's marks
	}
	return err
}

func write(path string, content any) error {
	text, _ := json.Marshal(content) // it has only strings and flags
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return hostfs.WriteFile(path, text, 0o600)
}

func erase(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (n *notes) keyBoxes() ([]string, error) {
	var latest map[string]string
	err := read(filepath.Join(n.dir, accountsFile), &latest)
	return slices.Sorted(maps.Values(latest)), err
}

func (n *notes) addAccount(account, box string, replace bool) error {
	n.accounts.Lock()
	defer n.accounts.Unlock()
	path, latest := filepath.Join(n.dir, accountsFile), map[string]string{}
	if err := read(path, &latest); err != nil || latest[account] == box || latest[account] != "" && !replace {
		return err
	}
	all := map[string]string{}
	maps.Copy(all, latest)
	all[account] = box
	return write(path, all)
}
