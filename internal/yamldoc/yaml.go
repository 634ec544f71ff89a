package yamldoc

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/berthworks/berth/internal/scrub"
)

// yamlReader turns the library's syntax tree into nodes. It resolves aliases itself, to count what they repeat.
type yamlReader struct {
	*Report
	budget
	lines     []string
	firstLine int
	anchors   map[string]*Node
	exhausted bool
}

type syntaxError interface {
	error
	GetToken() *token.Token
	GetMessage() string
}

// ReadYAML returns a mapping, or nil after reporting why there is none. The lines of front have passed CheckLine.
func (r *Report) ReadYAML(front string, firstLine int) (root *Node) {
	y := yamlReader{Report: r, budget: budget{of: r.Format.Part}, lines: strings.Split(strings.TrimSuffix(front, "\n"), "\n"), firstLine: firstLine, anchors: map[string]*Node{}}
	defer func() {
		// The library panics on some malformed texts.
		if recover() != nil {
			r.Fail("", firstLine, "%s is not valid YAML", r.Format.Part)
			root = nil
		}
	}()
	tokens := y.tokenize(front)
	if tokens == nil {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		var at *token.Token
		message := "it cannot be parsed"
		if syntax, ok := errors.AsType[syntaxError](err); ok {
			at, message = syntax.GetToken(), syntax.GetMessage()
		}
		r.Fail("", y.lineOf(at), "this is not valid YAML: %s%s", scrub.Shorten(message, 120), y.advice(at, message))
		return nil
	}
	for _, doc := range file.Docs {
		switch {
		case doc.Body == nil:
		case root != nil:
			r.Fail("", y.lineOf(doc.Body.GetToken()), "a second YAML document begins here, and %s holds only one", r.Format.Part)
			return nil
		default:
			root = y.value(doc.Body, "", 0)
		}
	}
	switch {
	case y.exhausted:
	case root == nil || root.Kind == KindNull:
		r.Fail("", max(firstLine-1, 1), "%s is empty; the least that it needs is %s", r.Format.Part, r.Format.Least)
	case root.Kind != KindMap:
		r.Fail("", root.Line, "%s must be keys with values, such as %s, with a space after each colon%s", r.Format.Part, r.Format.Least, OddityIn(root.Text))
	default:
		return root
	}
	return nil
}

func (y *yamlReader) within(excess string, line int) bool {
	if excess != "" && !y.exhausted {
		y.exhausted = true
		y.Fail("", line, "%s", excess)
	}
	return !y.exhausted
}

func (y *yamlReader) value(from ast.Node, field string, depth int) *Node {
	if from == nil || y.exhausted {
		return &Node{Kind: KindNull, Line: y.firstLine}
	}
	n := &Node{Line: y.lineOf(from.GetToken())}
	switch from := from.(type) {
	case *ast.AnchorNode:
		name := from.Name.GetToken().Value
		delete(y.anchors, name) // so that no value holds itself
		n = y.value(from.Value, field, depth)
		y.anchors[name] = n
		return n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if target := y.anchors[name]; target == nil {
			y.Fail(field, n.Line, "%.60q is read as an alias, and no anchor of that name is complete by here; text that begins with * goes in quotes", "*"+name)
		} else if y.within(y.spendAt(target, depth), n.Line) {
			line := n.Line
			*n = *target
			n.Line = line
		}
		return n
	case *ast.TagNode:
		return y.tagged(from, field, depth)
	case *ast.MappingKeyNode:
		return y.value(from.Value, field, depth)
	case *ast.MappingNode:
		y.mapping(n, from.Values, field, depth)
	case *ast.SequenceNode:
		n.Kind = KindList
		for i, item := range from.Values {
			n.Items = append(n.Items, y.value(item, Join(field, strconv.Itoa(i)), depth+1))
		}
	case *ast.LiteralNode:
		n.Kind, n.Text = KindText, from.Value.Value
	case *ast.NullNode:
		if n.Kind = KindNull; from.Token.Type != token.ImplicitNullType {
			n.Written = from.Token.Value
		}
	case ast.ScalarNode:
		if t := from.GetToken(); t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType {
			n.Kind, n.Text = KindText, t.Value
		} else {
			n.Written = t.Value
			n.Kind, n.Text = resolve(t.Value)
		}
	default:
		y.Fail(field, n.Line, "a YAML %s has no place in a %s", strings.ToLower(from.Type().String()), y.Format.Name)
	}
	y.within(y.spend(len(n.Text), depth), n.Line)
	return n
}

func (y *yamlReader) tagged(from *ast.TagNode, field string, depth int) *Node {
	n, tag := *y.value(from.Value, field, depth), from.Start.Value
	if tag == "!!str" && n.Kind < KindText {
		n.Kind, n.Text = KindText, n.Written
	}
	kinds := map[string]Kind{"!!str": KindText, "!!int": KindNumber, "!!float": KindNumber, "!!bool": KindBool, "!!null": KindNull, "!!seq": KindList, "!!map": KindMap}
	if wanted, known := kinds[tag]; !known || wanted != n.Kind {
		y.Fail(field, y.lineOf(from.Start), "the tag %.60q cannot be used here, %s; text that begins with ! goes in quotes", tag, y.Format.WhyNoTags)
		n.Kind = KindBroken
	}
	return &n
}

func (y *yamlReader) mapping(n *Node, pairs []*ast.MappingValueNode, field string, depth int) {
	n.Kind = KindMap
	lines := map[string]int{}
	var merged []*Node
	for i, pair := range pairs {
		line := y.lineOf(pair.Key.GetToken())
		if i == 0 {
			n.Line = min(n.Line, line)
		}
		if pair.Key.IsMergeKey() {
			if from := y.value(pair.Value, field, depth); from.Kind == KindList {
				merged = append(merged, from.Items...)
			} else {
				merged = append(merged, from)
			}
			continue
		}
		name := y.value(pair.Key, field, depth)
		y.values-- // a key is no value
		key := name.Text
		if name.Written != "" {
			key = name.Written
		}
		if len(key) > maxKeyBytes {
			y.within(keyTooLong(), line)
			return
		}
		value := y.value(pair.Value, Join(field, key), depth+1)
		if _, block := pair.Value.(*ast.LiteralNode); block || value.Kind == KindNull || value.Kind >= KindList {
			value.Line = line
		}
		switch first, again := lines[key]; {
		case name.Kind == KindBroken || y.exhausted:
		case name.Kind >= KindList:
			y.Fail(field, line, "a key must be text; a value with {{ goes in quotes, and %s", y.Format.OfBraces)
		case again:
			y.Fail("", line, "%.80q is set twice, here and on line %d", Join(field, key), first)
		default:
			lines[key] = line
			n.Entries = append(n.Entries, Entry{key, line, value})
		}
	}
	// A mapping's own keys win over merged ones, and earlier merged ones over later.
	for _, from := range merged {
		if from.Kind != KindMap && from.Kind != KindBroken && !y.exhausted {
			y.Fail(field, from.Line, "<< takes a mapping or a list of mappings")
		}
		for _, e := range from.Entries {
			if _, has := lines[e.Key]; !has {
				lines[e.Key] = e.Line
				n.Entries = append(n.Entries, e)
			}
		}
	}
}

// resolve types an unquoted scalar by YAML 1.2, where 010 is ten and "no" is text. What JSON cannot hold stays text.
func resolve(plain string) (Kind, string) {
	const longestNumber = 100
	switch plain {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return KindBool, strings.ToLower(plain)
	}
	if plain == "" || len(plain) > longestNumber {
		return KindText, plain
	}
	base := 10
	if strings.HasPrefix(plain, "0x") || strings.HasPrefix(plain, "0o") {
		base = 0
	}
	if whole, ok := new(big.Int).SetString(plain, base); ok {
		return KindNumber, whole.String()
	}
	if value, err := strconv.ParseFloat(plain, 64); err == nil && strings.Trim(plain, "0123456789+-.eE") == "" {
		if size := math.Abs(value); size >= 1e21 || size < 1e-6 {
			return KindNumber, strconv.FormatFloat(value, 'g', -1, 64)
		}
		return KindNumber, strconv.FormatFloat(value, 'f', -1, 64)
	}
	return KindText, plain
}

// Join adds a key to a dotted field.
func Join(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}
