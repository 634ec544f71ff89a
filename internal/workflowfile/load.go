package workflowfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/yamldoc"
)

// File is a workflow file that has been read.
type File struct {
	// Workflow has a boot for each box that needs one, without what Boots adds.
	Workflow protocol.Workflow
	Boots    map[string]Boot
	Warnings []protocol.Problem

	written *yamldoc.Node
}

// Registry returns a manifest by its @owner/slug.
type Registry func(id string) (protocol.Spec, error)

// Load reads a file and the manifests that it refers to. It calls registry only for an @owner/slug.
// An error of the code workflow_invalid has all the problems, and comes with the warnings.
func Load(name string, registry Registry) (File, error) {
	data, dir, err := read(name)
	if err != nil {
		return File{}, err
	}
	return parse(name, data, grammar(), func(r *yamldoc.Report, boxes *yamldoc.Node, into *File) error {
		return (&boxReader{r, dir, registry}).readAll(boxes, into)
	})
}

func parse(name string, data []byte, shape *yamldoc.Shape, readBoxes func(*yamldoc.Report, *yamldoc.Node, *File) error) (File, error) {
	r := &yamldoc.Report{Format: format}
	file := File{written: r.ReadFile(data)}
	if file.written != nil {
		checked := r.Check(shape, file.written, "")
		file.Workflow.Workflow = workflowOf(checked)
		if stem, _, _ := strings.Cut(filepath.Base(name), "."); file.Workflow.Name == "" && plainName.pattern().MatchString(stem) {
			file.Workflow.Name = stem
		} else if file.written.Kind == yamldoc.KindMap && file.written.Get("name") == nil {
			r.Fail("name", 1, "is needed, since the file's own, %.70q, is not %s", stem, plainName.wants)
		}
		if err := readBoxes(r, checked.Get("boxes"), &file); err != nil {
			return File{}, err
		}
		ofForm := r.Errors
		for _, p := range file.Locate(Check(file.Workflow)) {
			if !slices.ContainsFunc(ofForm, func(cause protocol.Problem) bool { return explains(cause, p) }) {
				r.Errors = append(r.Errors, p)
			}
		}
	}
	if file.Warnings = yamldoc.ByLine(r.Warnings); len(r.Errors) == 0 {
		return file, nil
	}
	failure := r.Failure(protocol.CodeWorkflowInvalid, "correct the file; `berth workflow schema` describes every key", name)
	failure.Problems = failure.Problems[:min(len(failure.Problems), maxProblems)]
	return File{Warnings: file.Warnings}, failure
}

// read takes one byte more than a file may have, which is enough to refuse it.
func read(name string) (data []byte, dir string, err error) {
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, yamldoc.MaxBytes+1))
	}
	if err == nil {
		dir, err = filepath.Abs(filepath.Dir(name))
	}
	if target, unresolved := filepath.EvalSymlinks(dir); unresolved == nil {
		dir = target // so that ".." means what it does to the system
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "", protocol.Errorf(protocol.CodeFileNotFound, "give the path of a workflow's YAML file", "there is no file %.300q", name)
	case err != nil:
		return nil, "", protocol.Errorf(protocol.CodeFileRefused, "check the file's path and permissions", "%.300q cannot be read: %v", name, err)
	}
	return data, dir, nil
}

// explains reports whether p only follows from a mistake of form, by which a value was left out of the definition.
func explains(cause, p protocol.Problem) bool {
	within := func(field, outer string) bool { return field == outer || strings.HasPrefix(field, outer+".") }
	if _, meant, misspelt := strings.Cut(cause.Message, "unknown key; did you mean "); misspelt {
		meant, _, _ = strings.Cut(meant, "?")
		if within(p.Field, cause.Field[:strings.LastIndex(cause.Field, ".")+1]+meant) {
			return true
		}
	}
	lacksPart := strings.HasPrefix(p.Message, "does nothing") || strings.HasPrefix(p.Message, "must have")
	return within(p.Field, cause.Field) || lacksPart && within(cause.Field, p.Field)
}

var inMillis = lazyPattern(`^((?:(?:steps|finally)\.\d+\.(?:retry\.)?)?(?:timeout|sleep|backoff))Ms$`)

// Locate gives the problems of the file's definition, such as a server finds, the file's own fields and lines.
func (f File) Locate(problems []protocol.Problem) (located []protocol.Problem) {
	for _, p := range problems {
		p.Field, p.Line = inMillis().ReplaceAllString(p.Field, "$1"), 1
		for n, rest := f.written, p.Field; n != nil && rest != ""; {
			if n.Kind < yamldoc.KindList { // a short form
				p.Field = strings.TrimSuffix(p.Field, "."+rest)
				break
			}
			var line int
			if n, line, rest = descend(n, rest); n != nil {
				p.Line = line
			}
		}
		located = append(located, p)
	}
	return located
}

// descend follows the start of a dotted field, whose keys may have dots of their own.
func descend(n *yamldoc.Node, field string) (_ *yamldoc.Node, line int, rest string) {
	first, rest, _ := strings.Cut(field, ".")
	if i, err := strconv.Atoi(first); err == nil && i >= 0 && i < len(n.Items) {
		return n.Items[i], n.Items[i].Line, rest
	}
	for _, e := range n.Entries {
		if field == e.Key || strings.HasPrefix(field, e.Key+".") {
			return e.Value, e.Line, strings.TrimPrefix(field[len(e.Key):], ".")
		}
	}
	return nil, 0, ""
}
