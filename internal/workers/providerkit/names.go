package providerkit

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// NameFile is the path of the file in which a provider.Network keeps the host names of one run. Later versions of berth
// read it. It needs no flush, since the caches that the names explain end with the host's kernel.
type NameFile string

// AddName marks both ends of a line, so that one that a full disk cut short is no name, and spoils no other.
func (f NameFile) AddName(name string) error {
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString("\n" + name + ";")
	return errors.Join(err, file.Close())
}

// Names returns them in the order in which they were added.
func (f NameFile) Names() (names []string, _ error) {
	lines, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.SplitSeq(string(lines), "\n") {
		if name, whole := strings.CutSuffix(line, ";"); whole {
			names = append(names, name)
		}
	}
	return names, err
}
