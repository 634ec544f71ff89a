package manifest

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
	*report
	budget
	lines     []string
	firstLine int
	anchors   map[string]*node
	exhausted bool
}

type syntaxError interface {
	error
	GetToken() *token.Token
	GetMessage() string
}

func (r *report) readYAML(front string, firstLine int) (root *node) {
	y := yamlReader{report: r, lines: strings.Split(strings.TrimSuffix(front, "\n"), "\n"), firstLine: firstLine, anchors: map[string]*node{}}
	defer func() {
		// The library panics on some malformed texts.
		if recover() != nil {
			r.fail("", firstLine, "the front matter is not valid YAML")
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
		r.fail("", y.lineOf(at), "this is not valid YAML: %s%s", scrub.Shorten(message, 120), y.advice(at, message))
		return nil
	}
	for _, doc := range file.Docs {
		switch {
		case doc.Body == nil:
		case root != nil:
			r.fail("", y.lineOf(doc.Body.GetToken()), "a second YAML document begins here, and the front matter holds only one")
			return nil
		default:
			root = y.value(doc.Body, "", 0)
		}
	}
	switch {
	case y.exhausted:
	case root == nil || root.kind == kindNull:
		r.fail("", firstLine-1, "the front matter is empty; the least that it needs is provider: local")
	case root.kind != kindMap:
		r.fail("", root.line, "the front matter must be keys with values, such as provider: local, with a space after each colon%s", oddityIn(root.text))
	default:
		return root
	}
	return nil
}

func (y *yamlReader) within(excess string, line int) bool {
	if excess != "" && !y.exhausted {
		y.exhausted = true
		y.fail("", line, "%s", excess)
	}
	return !y.exhausted
}

func (y *yamlReader) value(from ast.Node, field string, depth int) *node {
	if from == nil || y.exhausted {
		return &node{kind: kindNull, line: y.firstLine}
	}
	n := &node{line: y.lineOf(from.GetToken())}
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
			y.fail(field, n.line, "%.60q is read as an alias, and no anchor of that name is complete by here; text that begins with * goes in quotes", "*"+name)
		} else if y.within(y.spendAt(target, depth), n.line) {
			line := n.line
			*n = *target
			n.line = line
		}
		return n
	case *ast.TagNode:
		return y.tagged(from, field, depth)
	case *ast.MappingKeyNode:
		return y.value(from.Value, field, depth)
	case *ast.MappingNode:
		y.mapping(n, from.Values, field, depth)
	case *ast.SequenceNode:
		n.kind = kindList
		for i, item := range from.Values {
			n.items = append(n.items, y.value(item, join(field, strconv.Itoa(i)), depth+1))
		}
	case *ast.LiteralNode:
		n.kind, n.text = kindText, from.Value.Value
	case *ast.NullNode:
		if n.kind = kindNull; from.Token.Type != token.ImplicitNullType {
			n.written = from.Token.Value
		}
	case ast.ScalarNode:
		if t := from.GetToken(); t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType {
			n.kind, n.text = kindText, t.Value
		} else {
			n.written = t.Value
			n.kind, n.text = resolve(t.Value)
		}
	default:
		y.fail(field, n.line, "a YAML %s has no place in a manifest", strings.ToLower(from.Type().String()))
	}
	y.within(y.spend(len(n.text), depth), n.line)
	return n
}

func (y *yamlReader) tagged(from *ast.TagNode, field string, depth int) *node {
	n, tag := *y.value(from.Value, field, depth), from.Start.Value
	if tag == "!!str" && n.kind < kindText {
		n.kind, n.text = kindText, n.written
	}
	kinds := map[string]kind{"!!str": kindText, "!!int": kindNumber, "!!float": kindNumber, "!!bool": kindBool, "!!null": kindNull, "!!seq": kindList, "!!map": kindMap}
	if wanted, known := kinds[tag]; !known || wanted != n.kind {
		y.fail(field, y.lineOf(from.Start), "the tag %.60q cannot be used here, as nothing in a manifest is evaluated; text that begins with ! goes in quotes", tag)
		n.kind = kindBroken
	}
	return &n
}

func (y *yamlReader) mapping(n *node, pairs []*ast.MappingValueNode, field string, depth int) {
	n.kind = kindMap
	lines := map[string]int{}
	var merged []*node
	for i, pair := range pairs {
		line := y.lineOf(pair.Key.GetToken())
		if i == 0 {
			n.line = min(n.line, line)
		}
		if pair.Key.IsMergeKey() {
			if from := y.value(pair.Value, field, depth); from.kind == kindList {
				merged = append(merged, from.items...)
			} else {
				merged = append(merged, from)
			}
			continue
		}
		name := y.value(pair.Key, field, depth)
		y.values-- // a key is no value
		key := name.text
		if name.written != "" {
			key = name.written
		}
		if len(key) > maxKeyBytes {
			y.within(keyTooLong(), line)
			return
		}
		value := y.value(pair.Value, join(field, key), depth+1)
		if _, block := pair.Value.(*ast.LiteralNode); block || value.kind == kindNull || value.kind >= kindList {
			value.line = line
		}
		switch first, again := lines[key]; {
		case name.kind == kindBroken || y.exhausted:
		case name.kind >= kindList:
			y.fail(field, line, "a key must be text; a value with {{ goes in quotes, and is not evaluated")
		case again:
			y.fail("", line, "%.80q is set twice, here and on line %d", join(field, key), first)
		default:
			lines[key] = line
			n.entries = append(n.entries, entry{key, line, value})
		}
	}
	// A mapping's own keys win over merged ones, and earlier merged ones over later.
	for _, from := range merged {
		if from.kind != kindMap && from.kind != kindBroken && !y.exhausted {
			y.fail(field, from.line, "<< takes a mapping or a list of mappings")
		}
		for _, e := range from.entries {
			if _, has := lines[e.key]; !has {
				lines[e.key] = e.line
				n.entries = append(n.entries, e)
			}
		}
	}
}

// resolve types an unquoted scalar by YAML 1.2, where 010 is ten and "no" is text. What JSON cannot hold stays text.
func resolve(plain string) (kind, string) {
	const longestNumber = 100
	switch plain {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return kindBool, strings.ToLower(plain)
	}
	if plain == "" || len(plain) > longestNumber {
		return kindText, plain
	}
	base := 10
	if strings.HasPrefix(plain, "0x") || strings.HasPrefix(plain, "0o") {
		base = 0
	}
	if whole, ok := new(big.Int).SetString(plain, base); ok {
		return kindNumber, whole.String()
	}
	if value, err := strconv.ParseFloat(plain, 64); err == nil && strings.Trim(plain, "0123456789+-.eE") == "" {
		if size := math.Abs(value); size >= 1e21 || size < 1e-6 {
			return kindNumber, strconv.FormatFloat(value, 'g', -1, 64)
		}
		return kindNumber, strconv.FormatFloat(value, 'f', -1, 64)
	}
	return kindText, plain
}

func join(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}
