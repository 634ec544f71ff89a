package workflowfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hosttool"
	"github.com/berthworks/berth/internal/manifest"
	"github.com/berthworks/berth/internal/providerid"
	"github.com/berthworks/berth/internal/spelling"
	"github.com/berthworks/berth/internal/yamldoc"
)

// Boot is what the caller's machine has yet to put into a box's request: its variables, its tools and an upload.
type Boot struct {
	Spec  manifest.Spec
	Copy  string // an absolute path
	Tools []string
}

// boxReader looks up all that a file's boxes name on this machine.
type boxReader struct {
	*yamldoc.Report
	dir      string
	registry Registry
}

// readAll fails only for what is not the file's fault, such as a server that does not answer.
func (r *boxReader) readAll(boxes *yamldoc.Node, into *File) error {
	into.Boots, into.Workflow.Boxes = map[string]Boot{}, map[string]protocol.WorkflowBox{}
	for _, e := range boxes.Pairs() {
		if use := e.Value.Get("use"); use != nil {
			into.Workflow.Boxes[e.Key] = protocol.WorkflowBox{Use: use.Text}
			continue
		}
		request := &protocol.BootRequest{From: e.Value.Get("from").String()}
		if into.Workflow.Boxes[e.Key] = (protocol.WorkflowBox{Boot: request}); len(boxes.Pairs()) > maxBoxes {
			continue
		}
		field := "boxes." + e.Key
		loaded, err := r.manifest(e.Value, field)
		if err != nil {
			return err
		}
		if request.Manifest, err = loaded.Spec.MarshalJSON(); err != nil {
			return err
		}
		request.ManifestDir = loaded.Dir
		into.Boots[e.Key] = Boot{Spec: loaded.Spec, Copy: r.folder(e.Value, field+".copy"), Tools: r.tools(e.Value.Get("tools"), field+".tools")}
	}
	return nil
}

func (r *boxReader) manifest(box *yamldoc.Node, field string) (loaded manifest.Loaded, err error) {
	line, source := box.Line, "the box"
	malformed := func(p protocol.Problem) bool { return p.Field == field || strings.HasPrefix(p.Field, field+".") }
	if ref := box.Get("ref"); ref != nil {
		field, line, source = field+".ref", ref.Line, ref.Text
		loaded, err = manifest.Follow(ref.Text, r.dir, r.registry)
	} else if box.Kind != yamldoc.KindMap || slices.ContainsFunc(r.Errors, malformed) {
		return loaded, nil
	} else {
		front := *box
		front.Entries = slices.DeleteFunc(slices.Clone(box.Entries), func(e yamldoc.Entry) bool { return manifest.Grammar().Member(e.Key) == nil })
		loaded.Dir = r.dir
		loaded.Spec, err = manifest.FromJSON(front.AppendJSON(nil))
	}
	for _, p := range loaded.Warnings {
		r.Warn(field, line, "%s", yamldoc.Describe(source, p))
	}
	if err == nil {
		loaded.Spec, err = loaded.WithPolicyFiles()
	}
	if err == nil {
		// What no box can have is better said now than when a step first needs this one.
		var request protocol.BootRequest
		err = loaded.Spec.Apply(loaded.Dir, &request)
		r.checkProvider(request.Provider, field, line)
	}
	ofTheFile := []protocol.Code{protocol.CodeManifestInvalid, protocol.CodeRefUnresolvable, protocol.CodeCannotEnforce, protocol.CodeInvalidRequest, protocol.CodeFileRefused}
	if !slices.Contains(ofTheFile, protocol.CodeOf(err)) {
		return loaded, err
	}
	r.refuse(field, line, source, err)
	return loaded, nil
}

// checkProvider only warns, since a plug-in can have any id.
func (r *boxReader) checkProvider(id, field string, line int) {
	if kind, _, _ := strings.Cut(id, ":"); id == "" || slices.Contains(providerid.Own, kind) {
		return
	}
	hint := "`berth provider ls` shows what a server has"
	if meant, near := spelling.Nearest(id, providerid.Own); near {
		hint = "did you mean " + meant + "?"
	}
	r.Warn(field, line, "the provider %.70q is not built in, so a run fails unless a plug-in offers it; %s", id, hint)
}

func (r *boxReader) refuse(field string, line int, source string, err error) {
	switch failure, coded := errors.AsType[*protocol.Error](err); {
	case !coded:
		r.Fail(field, line, "%v", err)
	case len(failure.Problems) == 0:
		r.Fail(field, line, "%s; %s", failure.Message, failure.Remedy)
	default:
		for _, p := range failure.Problems {
			r.Fail(field, line, "%s", yamldoc.Describe(source, p))
		}
	}
}

func (r *boxReader) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.dir, strings.ReplaceAll(path, `\`, "/"))
}

func (r *boxReader) folder(box *yamldoc.Node, field string) string {
	n := box.Get("copy")
	if n == nil {
		return ""
	}
	dir := r.beside(n.Text)
	if box.Get("from") != nil {
		r.Fail(field, n.Line, "a box starts from a folder or from a snapshot; keep one of copy and from")
	} else if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		r.Fail(field, n.Line, "there is no folder %.300q; give its path from the folder of this file, with no ~ or ${{ }}", dir)
	}
	return dir
}

func (r *boxReader) tools(list *yamldoc.Node, field string) (tools []string) {
	for i, n := range list.List() {
		name := n.Text
		if strings.Contains(name, "/") {
			name = r.beside(name)
		}
		if name == "" || slices.Contains(tools, name) {
			continue
		}
		if _, _, err := hosttool.Find(name); err != nil {
			r.refuse(yamldoc.Join(field, strconv.Itoa(i)), n.Line, name, err)
		}
		tools = append(tools, name)
	}
	return tools
}
