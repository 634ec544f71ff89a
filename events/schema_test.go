package events

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

const defsPrefix = "#/$defs/"

type schema struct {
	Dialect              string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Ref                  string             `json:"$ref,omitempty"`
	Description          string             `json:"description,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Format               string             `json:"format,omitempty"`
	ContentEncoding      string             `json:"contentEncoding,omitempty"`
	Examples             []string           `json:"examples,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	AllOf                []any              `json:"allOf,omitempty"`
	Defs                 map[string]*schema `json:"$defs,omitempty"`

	order []string
}

// describer makes JSON Schemas of this package's types, with the comments in its source as their descriptions.
type describer struct {
	t        *testing.T
	comments map[string]string   // by Type, and by Type.Field
	values   map[string][]string // the constants of each type
	payloads []string            // the types that have an EventType method
	defs     map[string]*schema
}

func newDescriber(t *testing.T) *describer {
	d := &describer{t: t, comments: map[string]string{}, values: map[string][]string{}, defs: map[string]*schema{}}
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			d.read(declaration)
		}
	}
	return d
}

func (d *describer) read(declaration ast.Decl) {
	if method, ok := declaration.(*ast.FuncDecl); ok {
		if method.Name.Name == "EventType" {
			d.payloads = append(d.payloads, method.Recv.List[0].Type.(*ast.StarExpr).X.(*ast.Ident).Name)
		}
		return
	}
	group := declaration.(*ast.GenDecl)
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			if named, ok := spec.Type.(*ast.Ident); ok && group.Tok == token.CONST {
				value, _ := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
				d.values[named.Name] = append(d.values[named.Name], value)
			}
		case *ast.TypeSpec:
			d.comments[spec.Name.Name] = sentence(spec.Name.Name, group.Doc)
			if object, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range object.Fields.List {
					for _, name := range field.Names {
						d.comments[spec.Name.Name+"."+name.Name] = sentence(name.Name, cmp.Or(field.Doc, field.Comment))
					}
				}
			}
		}
	}
}

// sentence drops the Go name that a comment starts with.
func sentence(name string, comment *ast.CommentGroup) string {
	text := strings.Join(strings.Fields(comment.Text()), " ")
	if rest, named := strings.CutPrefix(text, name+" "); named {
		text = strings.TrimPrefix(rest, "is ")
	}
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}

func (d *describer) of(t reflect.Type) *schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[json.RawMessage](), kind == reflect.Interface:
		return &schema{}
	case t == reflect.TypeFor[[]byte]():
		return &schema{Type: "string", ContentEncoding: "base64"}
	case kind == reflect.Pointer:
		return d.of(t.Elem())
	case kind == reflect.Slice:
		return &schema{Type: "array", Items: d.of(t.Elem())}
	case kind == reflect.Map:
		return &schema{Type: "object", AdditionalProperties: d.of(t.Elem())}
	case kind == reflect.Struct:
		d.defs[t.Name()] = d.object(t)
		return &schema{Ref: defsPrefix + t.Name()}
	case kind == reflect.String && d.values[t.Name()] != nil:
		d.defs[t.Name()] = &schema{Type: "string", Description: d.comments[t.Name()], Examples: d.values[t.Name()]}
		return &schema{Ref: defsPrefix + t.Name()}
	case kind == reflect.String:
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind == reflect.Float64:
		return &schema{Type: "number"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &schema{Type: "integer"}
	}
	d.t.Fatalf("%v has no schema", t)
	return nil
}

func (d *describer) object(t reflect.Type) *schema {
	object := &schema{Type: "object", Description: d.comments[t.Name()], Properties: map[string]*schema{}}
	d.addFields(object, t, false)
	return object
}

func (d *describer) addFields(object *schema, t reflect.Type, optional bool) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Type.Kind() == reflect.Pointer:
			d.addFields(object, field.Type.Elem(), true)
		case name == "":
			d.addFields(object, field.Type, optional)
		default:
			property := d.of(field.Type)
			property.Description = cmp.Or(field.Tag.Get("doc"), d.comments[t.Name()+"."+field.Name])
			object.Properties[name], object.order = property, append(object.order, name)
			if options == "" && !optional {
				object.Required = append(object.Required, name)
			}
		}
	}
}
