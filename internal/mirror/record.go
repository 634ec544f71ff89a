package mirror

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
)

const maxSingleSize = 64 << 10

var singleFiles = []string{home.AuthorityKey, home.AuditKey, home.AdminToken}

// record is what a server remembers of the single files, in home.Mirror.
type record struct {
	// Promised is the highest turn that it has heard of. It accepts nothing from a lower one.
	Promised uint64 `json:"promised"`
	// Stamps has the newest of each file first. The one before stays, as a crash may come before the file is replaced.
	Stamps map[string][]stamp `json:"stamps"`
}

type stamp struct {
	Turn uint64 `json:"turn"`
	Sum  string `json:"sum"`
}

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// version is one server's copy of a single file.
type version struct {
	Content []byte `json:"content,omitempty"`
	// Turn is that in which it was accepted, or 0 if it never was.
	Turn uint64 `json:"turn,omitzero"`
	// Changed says that the content is not what the server accepted.
	Changed bool `json:"changed,omitzero"`
	// Newest is the turn of the last that the server accepted, whatever has become of that.
	Newest uint64 `json:"newest,omitzero"`
}

type promise struct {
	// Earlier is the highest turn that the server had heard of. The promise holds only for a higher one.
	Earlier  uint64             `json:"earlier"`
	Versions map[string]version `json:"versions"`
}

type proposal struct {
	Turn  uint64            `json:"turn"`
	Files map[string][]byte `json:"files"`
}

func (s *store) readRecord() (r record, _ error) {
	err := s.home.ReadJSON(home.Mirror, &r)
	if protocol.CodeOf(err) == protocol.CodeHomeUnusable {
		r = record{} // so the files here lose to those of any server that knows more
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if r.Stamps == nil {
		r.Stamps = map[string][]stamp{}
	}
	return r, nil
}

func (s *store) readSingle(part string) ([]byte, error) {
	content, err := os.ReadFile(s.home.Path(part))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if len(content) > maxSingleSize {
		return nil, protocol.Errorf(protocol.CodeHomeUnusable, "delete it", "%s has more than %d bytes", s.home.Path(part), maxSingleSize)
	}
	return content, err
}

func (s *store) version(r record, part string) (v version, err error) {
	v.Content, err = s.readSingle(part)
	if stamps := r.Stamps[part]; len(stamps) > 0 {
		i := slices.IndexFunc(stamps, func(s stamp) bool { return s.Sum == sumOf(v.Content) })
		if v.Newest, v.Changed = stamps[0].Turn, i < 0; !v.Changed {
			v.Turn = stamps[i].Turn
		}
	}
	return v, err
}

// promise with turn 0 only reads.
func (s *store) promise(turn uint64) (promise, error) {
	s.recordMu.Lock()
	defer s.recordMu.Unlock()
	r, err := s.readRecord()
	answer := promise{r.Promised, map[string]version{}}
	for i := 0; i < len(singleFiles) && err == nil; i++ {
		answer.Versions[singleFiles[i]], err = s.version(r, singleFiles[i])
	}
	if err == nil && turn > r.Promised {
		r.Promised = turn
		err = s.home.WriteJSON(home.Mirror, r)
	}
	return answer, err
}

// accept returns the highest turn that the server has heard of. If that is not the proposal's, it has changed nothing.
func (s *store) accept(p proposal) (uint64, error) {
	s.recordMu.Lock()
	defer s.recordMu.Unlock()
	r, err := s.readRecord()
	if err != nil || r.Promised > p.Turn {
		return r.Promised, err
	}
	changed, differing := r.Promised != p.Turn, maps.Clone(p.Files)
	r.Promised = p.Turn
	for part, content := range p.Files {
		if !slices.Contains(singleFiles, part) || len(content) == 0 || len(content) > maxSingleSize {
			return 0, notMirrored(part)
		}
		had, err := s.version(r, part)
		if err != nil {
			return 0, err
		}
		stamps := []stamp{{p.Turn, sumOf(content)}}
		if bytes.Equal(had.Content, content) {
			delete(differing, part)
		} else if had.Turn != 0 {
			stamps = append(stamps, stamp{had.Turn, sumOf(had.Content)})
		}
		changed = changed || !slices.Equal(r.Stamps[part], stamps)
		r.Stamps[part] = stamps
	}
	if changed {
		err = s.home.WriteJSON(home.Mirror, r)
	}
	for part, content := range differing {
		if err == nil {
			err = hostfs.WriteFile(s.home.Path(part), content, 0o600)
		}
	}
	return p.Turn, err
}
