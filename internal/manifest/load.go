package manifest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/yamldoc"
)

const (
	fileName = "SANDBOX.md"
	// maxFiles bounds a chain of references, with the file that it starts from.
	maxFiles = 8
)

// Loaded is a manifest with its references followed.
type Loaded struct {
	Spec Spec
	// Dir is the absolute path of the folder that holds the spec itself, at the end of any references.
	Dir string
	// Body is the text after the front matter of the file that was named.
	Body     string
	Warnings []protocol.Problem
}

// Load reads a file, the SANDBOX.md of a folder, or a registered @owner/slug. It calls registry only for such an id.
// Body and Warnings are set even with an error. Problems and warnings have their lines in the file that was named.
func Load(pathOrID string, registry func(id string) (protocol.Spec, error)) (Loaded, error) {
	l := loader{registry: registry}
	if isID(pathOrID) {
		return l.registered(pathOrID)
	}
	return l.file(pathOrID)
}

// Follow is Load for a reference that stands in another file, whose folder is dir.
func Follow(ref, dir string, registry func(id string) (protocol.Spec, error)) (Loaded, error) {
	l := loader{registry: registry, chain: []fs.FileInfo{nil}}
	return l.follow(ref, dir)
}

func isID(text string) bool {
	return strings.HasPrefix(text, "@") && Grammar().Member("id").Pattern.MatchString(text)
}

type loader struct {
	registry func(id string) (protocol.Spec, error)
	chain    []fs.FileInfo // nil stands for a file that is no manifest
}

func (l *loader) registered(id string) (Loaded, error) {
	if l.registry == nil {
		return Loaded{}, unresolvable("%s is not registered", id)
	}
	stored, err := l.registry(id)
	if err != nil {
		return Loaded{}, err
	}
	spec, err := FromJSON(stored.FrontMatter)
	return Loaded{Spec: spec, Dir: stored.Dir}, err
}

func unresolvable(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeRefUnresolvable,
		"refer to a manifest by its path from the referring file's folder, or by an @owner/slug that `berth spec add` has registered", format, args...)
}

func (l *loader) file(name string) (Loaded, error) {
	name, data, err := l.read(name)
	if err != nil {
		return Loaded{}, err
	}
	doc, r := parse(data)
	loaded := Loaded{Body: doc.body, Warnings: yamldoc.ByLine(r.Warnings)}
	if err := failureOf(r, name); err != nil {
		return loaded, err
	}
	dir, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return loaded, unreadable(name, err)
	}
	if doc.ref == nil {
		loaded.Spec, loaded.Dir = doc.spec, dir
		return loaded, nil
	}
	target, err := l.follow(doc.ref.Text, filepath.Dir(name))
	loaded.Spec, loaded.Dir = target.Spec, target.Dir
	loaded.Warnings = append(loaded.Warnings, seenFrom(doc.ref, target.Warnings)...)
	failure, ok := errors.AsType[*protocol.Error](err)
	if !ok || failure.Code != protocol.CodeManifestInvalid && failure.Code != protocol.CodeRefUnresolvable {
		return loaded, err
	}
	here := *failure
	if here.Problems = seenFrom(doc.ref, failure.Problems); len(here.Problems) == 0 {
		here.Problems = []protocol.Problem{yamldoc.Problem("sandbox.ref", doc.ref.Line, "%s", failure.Message)}
	}
	return loaded, &here
}

func (l *loader) follow(ref, dir string) (Loaded, error) {
	switch {
	case isID(ref):
		return l.registered(ref)
	case !isRelative(ref):
		return Loaded{}, unresolvable("%.200q is neither a relative path nor an @owner/slug", ref)
	case len(l.chain) == maxFiles:
		return Loaded{}, unresolvable("the references pass through more than the limit of %d files", maxFiles)
	}
	loaded, err := l.file(beside(dir, ref))
	if failure, ok := errors.AsType[*protocol.Error](err); ok && (failure.Code == protocol.CodeFileNotFound || failure.Code == protocol.CodeFileRefused) {
		return loaded, unresolvable("%s", failure.Message)
	}
	return loaded, err
}

func isRelative(ref string) bool {
	return !strings.Contains(ref, "://") && !strings.ContainsAny(ref[:1], `@/\`) && filepath.VolumeName(ref) == ""
}

// beside takes ".." for what the system does, next to a file that was reached through a link.
func beside(dir, ref string) string {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	return filepath.Join(dir, strings.ReplaceAll(ref, `\`, "/"))
}

// seenFrom moves another file's problems to the reference that leads to it.
func seenFrom(ref *yamldoc.Node, problems []protocol.Problem) (moved []protocol.Problem) {
	for _, p := range problems {
		moved = append(moved, yamldoc.Problem("sandbox.ref", ref.Line, "%s", yamldoc.Describe(ref.Text, p)))
	}
	return moved
}

// read takes one byte more than a manifest may have, which is enough to refuse it.
func (l *loader) read(name string) (file string, data []byte, err error) {
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		name = filepath.Join(name, fileName)
		info, err = os.Stat(name)
	}
	switch {
	case err != nil:
		return "", nil, unreadable(name, err)
	case len(l.chain) > 0 && !info.Mode().IsRegular(): // a pipe would be waited on for ever
		return "", nil, unresolvable("%s is not a plain file", name)
	case slices.ContainsFunc(l.chain, func(earlier fs.FileInfo) bool { return os.SameFile(earlier, info) }):
		return "", nil, unresolvable("the references form a cycle through %s", name)
	}
	l.chain = append(l.chain, info)
	opened, err := os.Open(name)
	if err == nil {
		defer opened.Close()
		data, err = io.ReadAll(io.LimitReader(opened, yamldoc.MaxBytes+1))
	}
	if err != nil {
		return "", nil, unreadable(name, err)
	}
	return name, data, nil
}

func unreadable(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.CodeFileNotFound, "name a manifest, a folder with a "+fileName+", or a registered @owner/slug", "there is no file %.300q", name)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return protocol.Errorf(protocol.CodeFileRefused, "check the file's path and permissions", "%.300q cannot be read: %v", name, err)
}
