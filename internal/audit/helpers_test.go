package audit_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
)

// server is a real engine and vault, with the audit wired as the root package wires it.
type server struct {
	*testrig.Rig
	t      testing.TB
	dir    string
	vault  *vault.Vault
	notary *audit.Notary
	read   int // events that the tree has asked for
}

func newServer(t testing.TB) *server { return serverOn(t, testrig.New(t), t.TempDir()) }

func serverOn(t testing.TB, rig *testrig.Rig, dir string) *server {
	sealer, err := vault.Open(filepath.Join(dir, "keys"), filepath.Join(dir, "blobs"), rig.Clock.Now)
	want.NoError(t, err)
	s := &server{Rig: rig, t: t, dir: dir, vault: sealer}
	s.reopen()
	t.Cleanup(func() { want.NoError(t, s.notary.Close()) })
	return s
}

func (s *server) keyPath() string  { return filepath.Join(s.dir, "audit.key") }
func (s *server) treePath() string { return filepath.Join(s.dir, "audit", "tree") }

// reopen forgets all that the notary has in memory, as a restart does.
func (s *server) reopen() {
	if s.notary != nil {
		want.NoError(s.t, s.notary.Close())
	}
	s.read, s.notary = 0, audit.NewNotary(audit.Config{
		Log: s, Installation: "test", KeyPath: s.keyPath(), Dir: filepath.Dir(s.treePath()), Now: s.Clock.Now, Logger: testrig.Quiet,
	})
}

func (s *server) Fingerprint(ctx context.Context, position uint64) (string, error) {
	return s.Engine.Fingerprint(ctx, position)
}

func (s *server) Stored(ctx context.Context, after, through uint64, visit func(uint64, []byte) error) error {
	return s.Engine.Stored(ctx, engine.Filter{After: after}, through, func(position uint64, stored []byte) error {
		s.read++
		return visit(position, stored)
	})
}

// work has two boxes run commands in turn, a second apart.
func (s *server) work(commands int) {
	for _, name := range []string{"a", "b"} {
		s.Must(box.Boot{ID: name, Node: testrig.Node, Request: protocol.BootRequest{Name: name, Provider: "local"}})
		s.Finish(s.Workers.Take(s.t, box.ActionBoot), &events.BoxBooted{Boot: "first"})
	}
	for i := range commands {
		line, err := s.vault.SealJSON(testrig.Actor, vault.Commands, events.CommandLine{Args: []string{"echo", fmt.Sprint("word", i)}})
		want.NoError(s.t, err)
		s.Must(box.StartExec{ID: fmt.Sprint("e", i), Box: []string{"a", "b"}[i%2], Request: events.ExecRequested{Command: line}})
		s.Finish(s.Workers.Take(s.t, box.ActionExec), &events.ExecFinished{ExitCode: new(i)})
		s.Pass(time.Second)
	}
}

func (s *server) key() *audit.Key {
	text, err := s.notary.Key()
	want.NoError(s.t, err)
	key, err := audit.ParseKey(text)
	want.NoError(s.t, err)
	return key
}

func (s *server) export(r protocol.ExportRequest) []string {
	s.t.Helper()
	var out strings.Builder
	honest := &service.Service{Engine: s.Engine, Vault: s.vault, Audit: service.AuditParts{Notary: s.notary}}
	want.NoError(s.t, honest.Export(s.t.Context(), service.Caller{Session: &service.Session{Actor: testrig.Actor}}, r, &out))
	return split(out.String())
}

func (s *server) sign() *audit.Signed {
	s.t.Helper()
	signed, err := s.notary.Sign(s.t.Context(), func() (head audit.Head, _ error) {
		s.Read(func(v *state.View) { head = service.AuditHead(v) })
		return head, nil
	})
	want.NoError(s.t, err)
	return signed
}

// exportOnly writes the events that keep chooses, under any filter, with sound proofs and signatures.
func (s *server) exportOnly(filter protocol.ExportFilter, keep func(events.Event) bool) []string {
	s.t.Helper()
	ctx, signed := s.t.Context(), s.sign()
	var out strings.Builder
	w, err := signed.Export(ctx, &out, filter, 0)
	want.NoError(s.t, err)
	want.NoError(s.t, s.Engine.Stored(ctx, engine.Filter{}, signed.Position, func(position uint64, stored []byte) error {
		var event events.Event
		if want.NoError(s.t, json.Unmarshal(stored, &event)); !keep(event) {
			return nil
		}
		return w.Add(ctx, position, stored, nil)
	}))
	want.NoError(s.t, w.Close(ctx, ""))
	return split(out.String())
}

func (s *server) privateKey() ed25519.PrivateKey {
	text, err := os.ReadFile(s.keyPath())
	want.NoError(s.t, err)
	seed, err := base64.StdEncoding.DecodeString(strings.SplitN(strings.TrimSpace(string(text)), "+", 5)[4])
	want.NoError(s.t, err)
	return ed25519.NewKeyFromSeed(seed[1:])
}

// resigned makes the lists and signatures fit the lines again, by what the manual says of the format.
func resigned(lines []string, key ed25519.PrivateKey) []string {
	lines = slices.Clone(lines)
	var previous [sha256.Size]byte
	for i, line := range lines {
		cut := strings.LastIndex(line, `,"signature":"`)
		if cut < 0 {
			continue
		}
		if line = line[:cut]; strings.HasPrefix(line, `{"contents":`) {
			list := struct {
				Positions []uint64 `json:"positions"`
				Hashes    [][]byte `json:"sha256"`
			}{}
			for _, entry := range lines[i+1:] {
				if strings.Contains(entry, `,"signature":"`) {
					break
				}
				sum := sha256.Sum256([]byte(entry))
				list.Positions, list.Hashes = append(list.Positions, positionOf(entry)), append(list.Hashes, sum[:])
			}
			encoded, _ := json.Marshal(list)
			line = `{"contents":` + string(encoded)
		}
		signature := ed25519.Sign(key, []byte("berth audit export\n"+string(previous[:])+line))
		lines[i] = line + `,"signature":"` + base64.StdEncoding.EncodeToString(signature) + `"}`
		previous = sha256.Sum256([]byte(lines[i]))
	}
	return lines
}

func positionOf(line string) (position uint64) {
	_, _ = fmt.Sscanf(line, `{"position":%d`, &position)
	return position
}

func ofBox(id string) protocol.ExportRequest {
	return protocol.ExportRequest{ExportFilter: protocol.ExportFilter{Box: id}}
}

func split(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func joined(lines []string) *bytes.Reader {
	return bytes.NewReader([]byte(strings.Join(lines, "\n") + "\n"))
}

func verified(t testing.TB, lines []string, options audit.Options) audit.Report {
	t.Helper()
	report, err := audit.Verify(joined(lines), options)
	want.NoError(t, err)
	return report
}

func refused(t testing.TB, lines []string, options audit.Options, code protocol.Code) string {
	t.Helper()
	_, err := audit.Verify(joined(lines), options)
	return want.Code(t, err, code).Message
}

func checkpointOf(t testing.TB, lines []string) *audit.Checkpoint {
	t.Helper()
	checkpoint, err := audit.ReadCheckpoint(joined(lines))
	want.NoError(t, err)
	return checkpoint
}
