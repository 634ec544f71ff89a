package promise

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

// wantBreak wants a break that has those words, or with no words none.
func wantBreak(t *testing.T, before, after Facts, words string) {
	t.Helper()
	breaks := after.Breaks(before)
	if found := slices.ContainsFunc(breaks, func(b string) bool { return strings.Contains(b, words) }); found != (words != "") {
		t.Errorf("wanted a break with %q, and got %q", words, breaks)
	}
}

func TestEachBreakOfTheGoAPIIsCaughtAndAnAdditionIsNone(t *testing.T) {
	const before = `package p
import raw "encoding/json"
const (
	Route = "/v1/a"
	MaxSize = 1
	First Kind = iota
	Second
)
var ErrNone error
type Kind int
type Box struct {
	Name string ` + "`json:\"name,omitempty\"`" + `
	Data raw.RawMessage
	hidden int
}
type Doer interface { Do(a, b int) error }
func (b Box) Size() int
func Boot(name string) (box Box, err error)
func Each[T any](T)`
	facts := func(text string) Facts { return goFacts(t, fstest.MapFS{"p/p.go": {Data: []byte(text)}}) }
	for _, c := range [][3]string{
		{"func Boot", "func boot", "p.Boot is func(string) (Box, error)"},
		{"(name string)", "(name string, more ...int)", "p.Boot"},
		{"[T any]", "[T comparable]", "p.Each"},
		{"(b Box) Size", "(b *Box) Size", "p.Box.Size"},
		{"Name string", "Name []byte", "p.Box.Name"},
		{`"name,`, `"title,`, "in JSON name"},
		{"encoding/json", "other/json", "p.Box.Data is encoding/json.RawMessage"},
		{"/v1/a", "/v1/b", "p.Route"},
		{"\tSecond", "\tBetween\n\tSecond", "p.Second is const Kind = 3"},
		{"var ErrNone error", "", "p.ErrNone"},
		{"Kind int", "Kind = int", "p.Kind"},
		{"Do(a, b int) error", "Do(a, b int) error; Undo()", "a new demand: p.Doer is interface needs Undo"},
		{"Do(a, b int) error", "", "p.Doer.Do"},
		{"package p", "package main", "p.Boot"},

		{"raw", "json", ""},
		{"a, b int", "x int, y int", ""},
		{"(box Box, err error)", "(Box, error)", ""},
		{"hidden int", "Added bool", ""},
		{"MaxSize = 1", "MaxSize = 2", ""},
		{"var ErrNone", "type Other interface { Do() }\nfunc New()\nvar ErrNone", ""},
	} {
		want.Contains(t, before, c[0])
		wantBreak(t, facts(before), facts(strings.ReplaceAll(before, c[0], c[1])), c[2])
	}
}

func TestEachBreakOfHTTPIsCaughtAndAnAdditionIsNone(t *testing.T) {
	before := httpFacts(read[openAPI](t, openAPIDocument))
	type paths = map[string]map[string]*operation
	type shapes = map[string]*Schema
	for _, c := range []struct {
		words  string
		change func(paths, shapes)
	}{
		{"POST /v1/box.boot", func(p paths, _ shapes) { delete(p, "/v1/box.boot") }},
		{"is open to member", func(p paths, _ shapes) { p["/v1/box.boot"]["post"].Roles = []string{"admin"} }},
		{"GET /healthz needs a token", func(p paths, _ shapes) { p["/healthz"]["get"].Roles = []string{"admin"} }},
		{"takes the query box", func(p paths, _ shapes) { p["/v1/file"]["get"].Parameters[0].Name = "sandbox" }},
		{"needs the query user", func(p paths, _ shapes) { p["/v1/file"]["get"].Parameters[2].Required = true }},
		{"BootRequest.cwd is string", func(_ paths, s shapes) { delete(s["BootRequest"].Properties, "cwd") }},
		{"BootRequest.env[] is string", func(_ paths, s shapes) { s["BootRequest"].Properties["env"].Items.Type = "object" }},
		{"BootRequest as input needs name", func(_ paths, s shapes) { s["BootRequest"].Required = []string{"name"} }},
		{"may be public", func(_ paths, s shapes) { s["BootRequest"].Properties["allPorts"].Enum = []any{"private"} }},
		{"Box.id is always given", func(_ paths, s shapes) { s["Box"].Required = nil }},
		{"", func(p paths, s shapes) {
			p["/v1/new"] = map[string]*operation{"get": {Parameters: []parameter{{"box", "query", true}}}}
			s["BootRequest"].Properties["new"] = &Schema{Type: "object", Required: []string{"part"}}
			s["Box"].Required = append(s["Box"].Required, "new")
			s["BoxRequest"].Required = nil
		}},
	} {
		document := read[openAPI](t, openAPIDocument)
		c.change(document.Paths, document.Components.Schemas)
		wantBreak(t, before, httpFacts(document), c.words)
	}
}

func TestEachBreakOfAnEventIsCaught(t *testing.T) {
	before := eventFacts(read[*Schema](t, eventsDocument), events.Types())
	for words, change := range map[string]func(*Schema){
		"box.paused is object":          func(s *Schema) { delete(s.Defs, "box.paused") },
		"event.position is integer":     func(s *Schema) { s.Properties["position"].Type = "string" },
		"box.attached.holder is string": func(s *Schema) { delete(s.Defs["box.attached"].Properties, "holder") },
		"box.paused as input needs new": func(s *Schema) { s.Defs["box.paused"].Required = []string{"new"} },
	} {
		document := read[*Schema](t, eventsDocument)
		change(document)
		wantBreak(t, before, eventFacts(document, events.Types()), words)
	}
}

func TestRecordingAddsPromisesAndNeverDropsOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.txt")
	recorded := func() string {
		text, err := os.ReadFile(path)
		want.NoError(t, err)
		return string(text)
	}
	want.Contains(t, keep(path, Facts{"a": true}, false).Error(), "missing or empty")
	want.NoError(t, os.WriteFile(path, []byte("\ufeffb\r\n\r\nb needs c\r\n"), 0o644))
	want.NoError(t, keep(path, Facts{"a": true, "b": true}, false))
	want.NoError(t, keep(path, Facts{"a": true, "b": true}, true))
	want.Equal(t, recorded(), "a\nb\n")
	for _, recording := range []bool{false, true} {
		want.Contains(t, keep(path, Facts{"b": true}, recording).Error(), "no longer true: a\n"+remedy)
		want.Contains(t, keep(path, Facts{"a": true, "b": true, "b needs c": true}, recording).Error(), "a new demand: b needs c")
		want.Equal(t, recorded(), "a\nb\n")
	}
}
