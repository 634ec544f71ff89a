package promise

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

const module = "github.com/berthworks/berth"

func TestPromisesOfGoAndErrorCodes(t *testing.T) {
	facts, codes := goFacts(t, os.DirFS(testenv.InRepository(t, "."))), Facts{}
	code := regexp.MustCompile(`^events/protocol\.\w+ is const Code = "(.*)"$`)
	for fact := range facts {
		if match := code.FindStringSubmatch(fact); match != nil {
			codes.Offer("%s", match[1])
		}
		if strings.Contains(fact, "internal/") || strings.HasPrefix(fact, "fixtures/") {
			t.Errorf("this would be promised, and is of no use outside berth: %s", fact)
		}
	}
	Keep(t, "go", facts)
	Keep(t, "errors", codes)
}

// goFacts describes every package that another module can import, on any system. It only parses, and so a type is known
// by the name under which it is written.
func goFacts(t *testing.T, tree fs.FS) Facts {
	facts := Facts{}
	want.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"internal", "testdata", "node_modules", "bin", ".git"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err == nil && file.Name.Name != "main" {
			source{facts, strings.Replace(path.Dir(name), ".", "berth", 1) + "."}.describe(file)
		}
		return err
	}))
	return facts
}

type source struct {
	Facts
	prefix string
}

func (s source) describe(file *ast.File) {
	normalise(file)
	for _, declaration := range file.Decls {
		switch declaration := declaration.(type) {
		case *ast.FuncDecl:
			s.describeFunc(declaration)
		case *ast.GenDecl:
			var repeated *ast.ValueSpec // whose type and value a bare constant has
			for i, spec := range declaration.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					s.describeType(spec)
				case *ast.ValueSpec:
					if spec.Values != nil || declaration.Tok == token.VAR {
						repeated = spec
					}
					s.describeValues(declaration.Tok, spec.Names, repeated, i)
				}
			}
		}
	}
}

// normalise takes out what may change freely: the names of parameters, and those given to imports.
func normalise(file *ast.File) {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		name := strings.TrimSuffix(path.Base(regexp.MustCompile(`/v\d+$`).ReplaceAllString(imported, "")), ".go")
		if spec.Name != nil {
			name = spec.Name.Name
		}
		imports[name] = strings.TrimPrefix(imported, module+"/")
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			if from, ok := node.X.(*ast.Ident); ok && imports[from.Name] != "" {
				from.Name = imports[from.Name]
			}
		case *ast.FuncType:
			dropNames(node.Params)
			dropNames(node.Results)
		}
	}
}

func dropNames(fields *ast.FieldList) {
	if fields == nil {
		return
	}
	var bare []*ast.Field
	for _, field := range fields.List {
		bare = append(bare, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(1, len(field.Names)))...)
	}
	fields.List = bare
}

func (s source) describeFunc(f *ast.FuncDecl) {
	name, kind := f.Name.Name, typeParameters(f.Type.TypeParams)+types.ExprString(f.Type)
	if f.Recv != nil {
		receiver := f.Recv.List[0].Type
		if !ast.IsExported(bareName(receiver)) {
			return
		}
		name, kind = bareName(receiver)+"."+name, "method of "+types.ExprString(receiver)+", "+kind
	}
	if f.Name.IsExported() {
		s.Offer("%s%s is %s", s.prefix, name, kind)
	}
}

func (s source) describeValues(keyword token.Token, names []*ast.Ident, spec *ast.ValueSpec, index int) {
	for i, name := range names {
		if !name.IsExported() {
			continue
		}
		kind := keyword.String()
		if spec.Type != nil {
			kind += " " + types.ExprString(spec.Type)
		}
		// Limits may be raised, and formats follow each other.
		if keyword == token.CONST && !strings.HasPrefix(name.Name, "Max") && name.Name != "Format" {
			kind += " = " + strings.ReplaceAll(types.ExprString(spec.Values[i]), "iota", strconv.Itoa(index))
		}
		s.Offer("%s%s is %s", s.prefix, name.Name, kind)
	}
}

func (s source) describeType(spec *ast.TypeSpec) {
	if !spec.Name.IsExported() {
		return
	}
	name, generic := s.prefix+spec.Name.Name, typeParameters(spec.TypeParams)
	switch shape := spec.Type.(type) {
	case *ast.StructType:
		s.Offer("%s is %sstruct", name, generic)
		for _, field := range shape.Fields.List {
			for _, member := range membersOf(field) {
				if ast.IsExported(member) {
					s.Offer("%s.%s is %s%s", name, member, types.ExprString(field.Type), jsonName(field))
				}
			}
		}
	case *ast.InterfaceType:
		offer := fmt.Sprintf("%s is %sinterface", name, generic)
		s.Offer("%s", offer)
		for _, method := range shape.Methods.List {
			for _, member := range membersOf(method) {
				s.Offer("%s.%s is %s", name, member, types.ExprString(method.Type))
				s.Demand(offer, member) // of those who implement it
			}
		}
	default:
		if spec.Assign.IsValid() {
			generic += "alias of "
		}
		s.Offer("%s is %s%s", name, generic, types.ExprString(shape))
	}
}

func membersOf(field *ast.Field) (names []string) {
	if field.Names == nil {
		return []string{bareName(field.Type)}
	}
	for _, name := range field.Names {
		names = append(names, name.Name)
	}
	return names
}

// bareName is a type's name without its star, package and arguments.
func bareName(expression ast.Expr) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(types.ExprString(expression), "*"), "[")
	return name[strings.LastIndex(name, ".")+1:]
}

func jsonName(field *ast.Field) string {
	if field.Tag == nil {
		return ""
	}
	tag, _ := strconv.Unquote(field.Tag.Value)
	if name, _, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ","); name != "" {
		return ", in JSON " + name
	}
	return ""
}

func typeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	var each []string
	for _, field := range list.List {
		each = append(each, strings.Join(membersOf(field), ", ")+" "+types.ExprString(field.Type))
	}
	return "[" + strings.Join(each, ", ") + "] "
}
