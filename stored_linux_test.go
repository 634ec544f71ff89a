package berth_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/want"
)

func TestAStoreOfEachFormatOpensWhole(t *testing.T) {
	t.Parallel()
	uid, gid := ownerOfBoxFiles(t)
	for format := 1; format <= events.Format; format++ {
		run := func(name string, test func(t *testing.T, dir string, known memory)) {
			t.Run(fmt.Sprintf("format %d/%s", format, name), func(t *testing.T) {
				dir := t.TempDir()
				t.Cleanup(func() { want.NoError(t, hostfs.RemoveAll(dir, filepath.Join(dir, storedHome))) })
				unpackStore(t, fmt.Sprintf("fixtures/stores/format%d.tar.gz", format), dir, uid, gid)
				var known memory
				want.NoError(t, home.Dir(dir).ReadJSON(storedMemory, &known))
				test(t, dir, known)
			})
		}
		run("a minute later", func(t *testing.T, dir string, known memory) {
			n := startOn(t, filepath.Join(dir, storedHome), clockFrom(known.MadeAt.Add(time.Minute)))
			n.wantStoredHistory(known, known.Answers)
			dev := n.with(known.Tokens["dev"])
			dev.wantRunGoesOn(known.RunWithBox)
			want.Equal(t, dev.sh("sleeper", "cat link ~/own; echo $GREETING $PLAIN"), "slept\nmine\nhello a secret value\n")
			want.NoError(t, failure(dev.Undelete(n.ctx, protocol.UndeleteRequest{Box: "ended"})))
			want.Equal(t, dev.sh("ended", "cat notes"), "copied\nchanged\n")
			published, err := dev.Publish(n.ctx, protocol.PublishRequest{Type: "built", ID: "build-1", Data: []byte(`{"number":1}`)})
			want.Equal(t, []any{published.Duplicate, err}, []any{true, nil})
		})
		run("years later, without its projections", func(t *testing.T, dir string, known memory) {
			want.NoError(t, os.RemoveAll(filepath.Join(dir, storedHome, home.Projections)))
			startOn(t, filepath.Join(dir, storedHome), time.Now).wantStoredHistory(known, known.lasting())
		})
		run("from its backup", func(t *testing.T, dir string, known memory) {
			file, err := os.ReadFile(filepath.Join(dir, storedBackup))
			want.NoError(t, err)
			n, _ := restoredNode(t, berth.Config{}, file)
			known.Tokens["admin"] = n.token()
			n.wantStoredHistory(known, known.lasting())
		})
	}
}

func (m memory) lasting() []storedAnswer {
	return slices.DeleteFunc(slices.Clone(m.Answers), func(a storedAnswer) bool { return a.Fleeting })
}

func ownerOfBoxFiles(t *testing.T) (uid, gid int) {
	n := startNode(t, berth.Config{})
	workspaces, _ := filepath.Glob(filepath.Join(n.config.Home, home.Local, "boxes", n.boot(protocol.BootRequest{}).ID+"*", "files", "workspace"))
	want.Equal(t, len(workspaces), 1)
	var stat syscall.Stat_t
	want.NoError(t, syscall.Stat(workspaces[0], &stat))
	return int(stat.Uid), int(stat.Gid)
}

func startOn(t *testing.T, dir string, now func() time.Time) *node {
	return startNode(t, berth.Config{Home: dir}.WithClock(now))
}

func (n *node) wantStoredHistory(known memory, answers []storedAnswer) {
	n.t.Helper()
	if len(answers) < 10 {
		n.t.Fatalf("the store has only %d answers", len(answers))
	}
	for _, then := range answers {
		status, now := n.answerTo(known.Tokens[then.Actor], then.Route, then.Request)
		if status != then.Status || then.JSON == nil && !bytes.Equal(now, then.Content) {
			n.t.Errorf("%s %s gives %d %.300q", then.Route, then.Request, status, now)
		} else if then.JSON != nil {
			var before, after any
			want.NoError(n.t, json.Unmarshal(then.JSON, &before))
			want.NoError(n.t, json.Unmarshal(now, &after))
			for _, loss := range losses("", before, after) {
				n.t.Errorf("%s %s: %s", then.Route, then.Request, loss)
			}
		}
	}
	n.wantEqualReplay()
	n.verified(n.exported(protocol.ExportRequest{}), known.Receipt)
	dev := n.with(known.Tokens["dev"])
	dev.wantRunGoesOn(known.PlainRun)
	want.Equal(n.t, dev.sh(dev.boot(protocol.BootRequest{From: "saved"}).ID, "cat notes"), "copied\nchanged\n")
}

func (n *node) wantRunGoesOn(id string) {
	n.t.Helper()
	want.NoError(n.t, failure(n.SignalRun(n.ctx, protocol.SignalRequest{Run: id, Name: "go"})))
	want.Equal(n.t, string(n.awaitRun(id, is(events.RunSucceeded)).Outputs), `{"said":"early and late"}`)
}

// mayDiffer names the fields that count on, by a leap after a restore, and those that are words for people.
var mayDiffer = []string{".position", ".more", ".revision", ".error.message", ".error.remedy"}

// losses lists what an answer had and has no longer. It may have gained fields.
func losses(place string, before, after any) (lost []string) {
	if slices.Contains(mayDiffer, place) {
		return nil
	}
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for name, value := range before {
			lost = append(lost, losses(place+"."+name, value, fields[name])...)
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			return []string{fmt.Sprintf("%s had %d items, and has %d", place, len(before), len(items))}
		}
		for i := range before {
			lost = append(lost, losses(fmt.Sprintf("%s[%d]", place, i), before[i], items[i])...)
		}
	default:
		if before != after {
			return []string{fmt.Sprintf("%s was %.200v, and is %.200v", place, before, after)}
		}
	}
	return lost
}

func TestAnAnswerMayGainFieldsAndLoseNothing(t *testing.T) {
	decoded := func(text string) (value any) {
		want.NoError(t, json.Unmarshal([]byte(text), &value))
		return value
	}
	for after, count := range map[string]int{`{"a":[{"b":1,"c":2}],"d":3}`: 0, `{"a":[{"b":2}]}`: 1, `{"a":[{}]}`: 1, `{"a":[{"b":1},{}]}`: 1, `{"a":[{"b":{}}]}`: 1, `{}`: 1} {
		want.Equal(t, len(losses("", decoded(`{"a":[{"b":1}]}`), decoded(after))), count)
	}
}
