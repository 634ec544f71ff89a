package berth_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

const module = "github.com/berthworks/berth"

// mayImport lists, for the folders that have a place in the flow, which of those folders they may use. Helpers that are
// in none of them may use only events, and may be used by all but events and the rules.
var mayImport = map[string][]string{
	"events":               {},
	"internal/state":       {},
	"internal/rules":       {"events", "internal/state"},
	"internal/engine":      {"events", "internal/state", "internal/rules"},
	"internal/projections": {"events", "internal/state", "internal/rules"},
	"internal/workers":     {"events", "internal/rules"},
	"internal/api":         {"events", "internal/state", "internal/rules", "internal/engine", "internal/projections", "internal/workers"},
	"internal/logstore":    {"events", "internal/engine"},
	"internal/fleet":       {"events"},
	"client":               {"events"},
	"tasks":                {"events"},
	"internal/deviceagent": {"events", "client", "internal/workers"},
	"cmd":                  {"events", "client", "internal/deviceagent", "."},
}

// wiring is what may use everything.
var wiring = []string{".", "internal/testrig", "internal/simulation", "internal/testnode", "internal/rebuild", "fixtures/examples/plugin", "fixtures/bench", "fixtures/bench-workflows", "fixtures/fleet", "fixtures/fleet/chaos", "fixtures/internal/rig"}

// pureLibraries is all that rules may import from outside.
var pureLibraries = []string{"cmp", "encoding/json", "errors", "fmt", "hash/fnv", "iter", "maps", "math", "net/netip", "slices", "strconv", "strings", "time", "unicode", "unicode/utf8"}

// pureHelpers wrap the libraries for expressions and schedules, or are lists. What rules learn from them is stored in events.
var pureHelpers = []string{"internal/expr", "internal/providerid", "internal/schedule"}

var impureCalls = []string{
	"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTimer", "time.NewTicker",
	"time.Local", "time.LoadLocation", "fmt.Print", "fmt.Printf", "fmt.Println",
}

func within(dir, folder string) bool { return dir == folder || strings.HasPrefix(dir, folder+"/") }

func layerOf(dir string) string {
	if within(dir, "workers/provider") { // the workers' public face
		return "internal/workers"
	}
	for layer := range mayImport {
		if within(dir, layer) {
			return layer
		}
	}
	if slices.Contains(wiring, dir) {
		return "."
	}
	return "helper"
}

func importAllowed(dir, imported string) bool {
	from := layerOf(dir)
	if !within(imported, module) {
		switch {
		case from == "internal/rules":
			return slices.Contains(pureLibraries, imported)
		case strings.Contains(imported, "cockroachdb/pebble"):
			return from == "internal/projections"
		}
		return true
	}
	target := path.Clean("./" + strings.TrimPrefix(imported, module))
	switch to := layerOf(target); {
	case from == "internal/engine" && within(target, "internal/rules/box"):
		return false
	case from == "." || from == to:
		return true
	case from == "helper":
		return to == "events"
	case to == "helper":
		return from != "events" && (from != "internal/rules" || slices.Contains(pureHelpers, target))
	default:
		return slices.Contains(mayImport[from], to)
	}
}

func violations(dir string, file *ast.File) (found []string) {
	for _, spec := range file.Imports {
		if imported, _ := strconv.Unquote(spec.Path.Value); !importAllowed(dir, imported) {
			found = append(found, "imports "+imported)
		}
	}
	if layerOf(dir) != "internal/rules" {
		return found
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			found = append(found, "starts a goroutine")
		case *ast.SelectorExpr:
			if from, ok := node.X.(*ast.Ident); ok && slices.Contains(impureCalls, from.Name+"."+node.Sel.Name) {
				found = append(found, "uses "+from.Name+"."+node.Sel.Name)
			}
		}
	}
	return found
}

func TestImportsPointTowardEventsAndRulesArePure(t *testing.T) {
	documented := map[string]bool{}
	want.NoError(t, filepath.WalkDir(".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		dir := filepath.ToSlash(filepath.Dir(name))
		documented[dir] = documented[dir] || file.Doc != nil
		for _, violation := range violations(dir, file) {
			t.Errorf("%s %s", name, violation)
		}
		return nil
	}))
	want.Equal(t, documented["internal/engine"], true)
	for dir, has := range documented {
		if !has {
			t.Errorf("package %s does not say what it is for", dir)
		}
	}
}

func TestPlantedViolationsAreFound(t *testing.T) {
	ours := func(dir string) string { return `import _ "` + module + "/" + dir + `"` }
	for dir, sources := range map[string][]string{
		"events/protocol":    {ours("internal/ident"), ours("internal/engine")},
		"internal/engine":    {ours("internal/rules/box"), ours("internal/projections")},
		"internal/workers":   {ours("internal/projections"), ours("internal/state"), `import _ "github.com/cockroachdb/pebble"`},
		"cmd/berth":          {ours("internal/engine")},
		"internal/home":      {ours("client")},
		"internal/rules/box": {`import _ "os"`, `import _ "math/rand/v2"`, ours("internal/ident"), "var _ = time.Now()", "func f() { go f() }"},
	} {
		for _, source := range sources {
			file, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+source, 0)
			want.NoError(t, err)
			if len(violations(dir, file)) != 1 {
				t.Errorf("in %s, %q was not found", dir, source)
			}
		}
	}
}
