package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	maxBytes    = 1 << 20
	maxValues   = 10_000
	maxDepth    = 32
	maxKeyBytes = 256

	tooLarge = "the manifest is larger than the limit of 1 MiB"
)

type kind uint8

const (
	kindBroken kind = iota // already reported
	kindNull
	kindBool
	kindNumber
	kindText
	kindList
	kindMap
)

// node is a value of YAML or JSON, with its place. Its getters take nil for a value that is absent.
type node struct {
	kind    kind
	line    int
	text    string // for all scalars but text, as JSON spells it
	written string // an unquoted scalar, as its author spelled it
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	line  int
	value *node
}

func textNode(text string) *node { return &node{kind: kindText, text: text} }

func (n *node) get(keys ...string) *node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for _, e := range n.entries {
		if e.key == keys[0] {
			return e.value.get(keys[1:]...)
		}
	}
	return nil
}

func (n *node) string() string {
	if n == nil {
		return ""
	}
	return n.text
}

func (n *node) isTrue() bool { return n.string() == "true" }

func (n *node) number() float64 {
	value, _ := strconv.ParseFloat(n.string(), 64) // zero if absent, and infinite past the range
	return value
}

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) strings() (texts []string) {
	for _, item := range n.list() {
		texts = append(texts, item.text)
	}
	return texts
}

func (n *node) appendJSON(out []byte) []byte {
	switch {
	case n == nil || n.kind <= kindNull:
		return append(out, "null"...)
	case n.kind == kindText:
		quoted, _ := json.Marshal(n.text) // any string has a JSON form
		return append(out, quoted...)
	case n.kind == kindList:
		out = append(out, '[')
		for _, item := range n.items {
			out = append(item.appendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case n.kind == kindMap:
		out = append(out, '{')
		for _, e := range n.entries {
			out = append(textNode(e.key).appendJSON(out), ':')
			out = append(e.value.appendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	return append(out, n.text...)
}

// budget bounds a tree as it will be once its aliases are written out. Its methods name the limit that was passed, if any.
type budget struct{ values, bytes int }

func tooDeep() string {
	return fmt.Sprintf("the front matter is nested deeper than the limit of %d levels", maxDepth)
}

func tooMany() string {
	return fmt.Sprintf("the front matter has more than the limit of %d values, counting what aliases repeat", maxValues)
}

func keyTooLong() string {
	return fmt.Sprintf("a key is longer than the limit of %d bytes", maxKeyBytes)
}

func (b *budget) spend(size, depth int) (excess string) {
	b.values++
	b.bytes += size
	switch {
	case depth > maxDepth:
		return tooDeep()
	case b.values > maxValues:
		return tooMany()
	case b.bytes > maxBytes:
		return "the front matter is larger than the limit of 1 MiB, counting what aliases repeat"
	}
	return ""
}

func (b *budget) spendTree(n *node) (excess string) { return b.spendAt(n, 0) }

func (b *budget) spendAt(n *node, depth int) (excess string) {
	if n == nil {
		return ""
	}
	excess = b.spend(len(n.text), depth)
	for i := 0; excess == "" && i < len(n.items); i++ {
		excess = b.spendAt(n.items[i], depth+1)
	}
	for i := 0; excess == "" && i < len(n.entries); i++ {
		b.bytes += len(n.entries[i].key)
		excess = b.spendAt(n.entries[i].value, depth+1)
	}
	return excess
}

func (r *report) readJSON(data []byte) *node {
	const longestEscape = len(`\u0000`)
	if len(data) > (longestEscape+1)*maxBytes {
		r.fail("", 0, tooLarge)
		return nil
	}
	reader := jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data))}
	reader.UseNumber()
	root, err := reader.value(0)
	if err != nil {
		r.fail("", 0, "the front matter's JSON cannot be read: %v", err)
		return nil
	}
	if _, err := reader.Token(); !errors.Is(err, io.EOF) {
		r.fail("", 0, "the front matter's JSON goes on after its end")
		return nil
	}
	return root
}

type jsonReader struct {
	*json.Decoder
	budget
}

func (j *jsonReader) value(depth int) (*node, error) {
	token, err := j.Token()
	if err != nil {
		return nil, err
	}
	n := &node{kind: kindNull}
	switch token := token.(type) {
	case bool:
		n.kind, n.text = kindBool, strconv.FormatBool(token)
	case json.Number:
		n.kind, n.text = kindNumber, token.String()
	case string:
		n.kind, n.text = kindText, token
	case json.Delim:
		if n.kind = kindList; token == '{' {
			n.kind = kindMap
		}
	}
	if excess := j.spend(len(n.text), depth); excess != "" {
		return nil, errors.New(excess)
	}
	if n.kind < kindList {
		return n, nil
	}
	return n, j.members(n, depth)
}

func (j *jsonReader) members(n *node, depth int) error {
	seen := map[string]bool{}
	for j.More() {
		var key string
		if n.kind == kindMap {
			token, err := j.Token()
			if err != nil {
				return err
			}
			if key, _ = token.(string); len(key) > maxKeyBytes {
				return errors.New(keyTooLong())
			}
			if seen[key] {
				return fmt.Errorf("the key %q is there twice", key)
			}
			seen[key] = true
			j.bytes += len(key)
		}
		value, err := j.value(depth + 1)
		switch {
		case err != nil:
			return err
		case n.kind == kindMap:
			n.entries = append(n.entries, entry{key: key, value: value})
		default:
			n.items = append(n.items, value)
		}
	}
	_, err := j.Token()
	return err
}
