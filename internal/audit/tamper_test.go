package audit_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/want"
)

var seed = flag.Uint64("seed", 1, "of the random tampering")

// wantFirstDifference wants the verifier to name the first line that is not as it was written, and the position there.
func wantFirstDifference(t *testing.T, how string, original, forged []string, key *audit.Key) {
	t.Helper()
	at := 0
	for at < len(original) && at < len(forged) && original[at] == forged[at] {
		at++
	}
	place := "before the first position"
	for i, line := range original[:min(at+1, len(original))] {
		if position := positionOf(line); position != 0 && i == at {
			place = fmt.Sprint("position ", position)
		} else if position != 0 {
			place = fmt.Sprint("after position ", position)
		}
	}
	_, err := audit.Verify(joined(forged), audit.Options{Key: key})
	if prefix := fmt.Sprintf("line %d, %s: ", at+1, place); err == nil || !strings.Contains(err.Error(), ": "+prefix) {
		t.Fatalf("with -seed %d, %s gave %v, and not %q", *seed, how, err, prefix)
	}
}

// tamperings returns each kind of change to one line. foreign is another export by the same signer.
func tamperings(random *rand.Rand, lines, foreign []string, i int) map[string][]string {
	line := lines[i]
	with := func(replacement ...string) []string {
		return slices.Replace(slices.Clone(lines), i, i+1, replacement...)
	}
	offset := random.IntN(len(line))
	flipped := []byte(line)
	for flipped[offset] == line[offset] || flipped[offset] == '\n' {
		flipped[offset] = line[offset] ^ 1<<random.IntN(8)
	}
	other := (i + 1 + random.IntN(len(lines)-1)) % len(lines)
	swapped := with(lines[other])
	swapped[other] = line
	renumbered := with()
	for j := i; j < len(renumbered); j++ {
		p := positionOf(renumbered[j])
		renumbered[j] = strings.ReplaceAll(renumbered[j], fmt.Sprintf(`"position":%d,`, p), fmt.Sprintf(`"position":%d,`, p-1))
	}
	all := map[string][]string{
		"a flipped bit": with(string(flipped)), "a drop": with(), "a drop with renumbering": renumbered, "a duplicate": with(line, line),
		"a swap": swapped, "a move": slices.Insert(with(), other, line), "a cut before": lines[:i], "a cut of all before": lines[i+1:],
		"a cut within": append(slices.Clone(lines[:i]), line[:max(offset, 1)]), "an added line": with(line, "{}"),
		"an added field": with(`{"approved":true,` + line[1:]), "a space within": with(strings.Replace(line, ":", ": ", 1)),
		"a line from another export": with(foreign[min(i, len(foreign)-1)]), "the rest from another export": append(slices.Clone(lines[:max(i, 1)]), foreign[min(max(i, 1), len(foreign)-1):]...),
	}
	if before, rest, ok := strings.Cut(line, `,"unsealed":`); ok {
		_, proof, _ := strings.Cut(rest, `,"proof":`)
		all["a command line left out"] = with(before + `,"proof":` + proof)
	}
	if i == 0 {
		// Its opening is sound, so the fault shows only in the line after.
		delete(all, "a line from another export")
	}
	return all
}

func TestEveryTamperingWithEveryLineIsNamed(t *testing.T) {
	s := newServer(t)
	start := s.Clock.Now()
	s.work(6)
	random, key := rand.New(rand.NewPCG(*seed, 0)), s.key()
	for _, filter := range []protocol.ExportFilter{{}, {Box: "a"}, {Since: start.Add(time.Second), Until: start.Add(3 * time.Second)}, {Box: "b", Until: start.Add(-time.Hour)}} {
		lines := s.export(protocol.ExportRequest{ExportFilter: filter})
		verified(t, lines, audit.Options{Key: key})
		s.Must(box.Publish{Type: "later"})
		foreign := s.export(protocol.ExportRequest{ExportFilter: filter})
		for i := range lines {
			for how, forged := range tamperings(random, lines, foreign, i) {
				if !slices.Equal(forged, lines) {
					wantFirstDifference(t, fmt.Sprintf("%s at line %d", how, i+1), lines, forged, key)
				}
			}
		}
	}
}

func TestTamperingIsNamedWhereOneRunOfLinesMeetsTheNext(t *testing.T) {
	s := newServer(t)
	for i := range 80 {
		s.Must(box.Publish{Type: "large", Data: fmt.Appendf(nil, `"%030000d"`, i)})
	}
	lines, key := s.export(protocol.ExportRequest{}), s.key()
	var lists []int
	for i, line := range lines {
		if strings.HasPrefix(line, `{"contents":`) {
			lists = append(lists, i)
		}
	}
	want.Equal(t, len(lists), 3)
	first, second, last := lines[lists[0]:lists[1]], lines[lists[1]:lists[2]], lines[lists[2]:]
	wantFirstDifference(t, "a run dropped", lines, slices.Concat(lines[:1], first, last), key)
	wantFirstDifference(t, "runs swapped", lines, slices.Concat(lines[:1], second, first, last), key)
	wantFirstDifference(t, "the last run dropped", lines, slices.Concat(lines[:1], first, second, last[len(last)-1:]), key)
}

// Whoever has an export has the hashes to prove its other events without one of them, but cannot sign the lists.
func TestAForgerWhoMendsTheProofsIsNamedAtTheFirstLineThatTheyChanged(t *testing.T) {
	s := newServer(t)
	s.work(4)
	sealed := ofBox("a")
	sealed.Sealed = true
	lines := s.export(sealed)
	for _, line := range lines[2 : len(lines)-1] {
		mended := s.exportOnly(sealed.ExportFilter, func(e events.Event) bool { return e.Box == "a" && e.Position != positionOf(line) })
		forged := slices.Concat(lines[:2], mended[2:len(mended)-1], lines[len(lines)-1:])
		wantFirstDifference(t, "a careful drop", lines, forged, s.key())
	}
}

func TestAForgerWithAKeyOfTheirOwnPassesOnlyAsUnconfirmed(t *testing.T) {
	s := newServer(t)
	s.work(2)
	lines, forger := s.export(ofBox("a")), serverOn(t, s.Rig, t.TempDir())
	forged := forger.export(ofBox("a"))
	report := verified(t, forged, audit.Options{})
	want.Equal(t, []any{report.Confirmed, report.Signer}, []any{false, forger.key().String()})
	wantFirstDifference(t, "another key", lines, forged, s.key())
	wantFirstDifference(t, "another key under the true one's name", lines, resigned(lines, forger.privateKey()), nil)
	want.Contains(t, refused(t, forged, audit.Options{Extends: checkpointOf(t, lines)}, protocol.CodeHistoryDiffers), "not signed by")
}

func TestASignerCannotChangeWhatItsCheckpointHas(t *testing.T) {
	s := newServer(t)
	s.work(2)
	lines := s.export(ofBox("a"))
	want.Equal(t, resigned(lines, s.privateKey()), lines)
	for change, complaint := range map[[2]string]string{
		{`"exitCode":0`, `"exitCode":1`}:                                       "not what the checkpoint has",
		{`"word0"`, `"harmless"`}:                                              "not what the event has sealed",
		{`"field":"command"`, `"field":"node"`}:                                "not what the event has sealed",
		{`"proof":["`, `"proof":[],"was":["`}:                                  "not what the checkpoint has",
		{`,"event":{`, `,"lost":true,"was":{`}:                                 "not what the checkpoint has",
		{`,"event":{`, `,"event":{},"event":{`}:                                "malformed",
		{`"count":`, `"count":1`}:                                              "the closing statement",
		{`"lastPosition":`, `"lastPosition":1`}:                                "the closing statement",
		{`{"closing":{"filter":{"box":"a"`, `{"closing":{"filter":{"box":"b"`}: "the closing statement",
		{`"lost":[]`, `"lost":[{"firstPosition":1,"lastPosition":1}]`}:         "left out position 1",
		{`"checkpoint":"berth/`, `"checkpoint":"berth/x`}:                      "the checkpoint is malformed, or not signed",
	} {
		forged := split(strings.Replace(strings.Join(lines, "\n"), change[0], change[1], 1))
		want.Contains(t, refused(t, resigned(forged, s.privateKey()), audit.Options{}, protocol.CodeExportInvalid), complaint)
	}
}

func TestASignerWhoLeavesAnEventOutIsCaughtWhereverThatCanShow(t *testing.T) {
	s := newServer(t)
	start := s.Clock.Now()
	s.work(4)
	for _, filter := range []protocol.ExportFilter{{}, {Box: "a"}, {Since: start.Add(time.Second)}, {Until: start.Add(time.Second)}} {
		var chosen []events.Event
		honest := verified(t, s.export(protocol.ExportRequest{ExportFilter: filter}), audit.Options{Visit: func(e *events.Event) error {
			chosen = append(chosen, *e)
			return nil
		}})
		want.Equal(t, len(honest.OnSignature) == 0, filter == protocol.ExportFilter{})
		isChosen := func(e events.Event) bool {
			return slices.ContainsFunc(chosen, func(c events.Event) bool { return c.Position == e.Position })
		}
		for i, hidden := range chosen {
			lastOfSubject := !slices.ContainsFunc(chosen[i+1:], func(e events.Event) bool { return e.Subject == hidden.Subject })
			unseen := filter.Box != "" && lastOfSubject || !filter.Since.IsZero() && i == 0 || !filter.Until.IsZero() && i == len(chosen)-1
			forged := s.exportOnly(filter, func(e events.Event) bool { return isChosen(e) && e.Position != hidden.Position })
			if _, err := audit.Verify(joined(forged), audit.Options{}); unseen != (err == nil) {
				t.Fatalf("%+v without position %d gave %v", filter, hidden.Position, err)
			}
		}
		if len(honest.OnSignature) > 0 {
			padded := s.exportOnly(filter, func(events.Event) bool { return true })
			want.Contains(t, refused(t, padded, audit.Options{}, protocol.CodeExportInvalid), "not one that the export's filter chooses")
		}
	}
}
