package yamldoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

// MaxBytes bounds a document, also with its aliases written out.
const MaxBytes = 1 << 20

const (
	maxValues   = 10_000
	maxDepth    = 32
	maxKeyBytes = 256
)

// Kind is the type of a value.
type Kind uint8

// The kinds of values.
const (
	KindBroken Kind = iota // already reported
	KindNull
	KindBool
	KindNumber
	KindText
	KindList
	KindMap
)

// Node is a value of YAML or JSON, with its place. Its getters take nil for a value that is absent.
type Node struct {
	Kind    Kind
	Line    int
	Text    string // for all scalars but text, as JSON spells it
	Written string // an unquoted scalar, as its author spelled it
	Items   []*Node
	Entries []Entry
}

// Entry is a key of a mapping, with its value.
type Entry struct {
	Key   string
	Line  int
	Value *Node
}

// TextNode returns a text that stands nowhere.
func TextNode(text string) *Node { return &Node{Kind: KindText, Text: text} }

// Get follows keys through mappings.
func (n *Node) Get(keys ...string) *Node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for _, e := range n.Entries {
		if e.Key == keys[0] {
			return e.Value.Get(keys[1:]...)
		}
	}
	return nil
}

// String returns the text of a scalar.
func (n *Node) String() string {
	if n == nil {
		return ""
	}
	return n.Text
}

// IsTrue reports whether n is true.
func (n *Node) IsTrue() bool { return n.String() == "true" }

// Number returns the value of a number.
func (n *Node) Number() float64 {
	value, _ := strconv.ParseFloat(n.String(), 64) // zero if absent, and infinite past the range
	return value
}

// List returns the items of a list.
func (n *Node) List() []*Node {
	if n == nil {
		return nil
	}
	return n.Items
}

// Pairs returns the entries of a mapping.
func (n *Node) Pairs() []Entry {
	if n == nil {
		return nil
	}
	return n.Entries
}

// Strings returns the texts of a list.
func (n *Node) Strings() (texts []string) {
	for _, item := range n.List() {
		texts = append(texts, item.Text)
	}
	return texts
}

// AppendJSON appends n as JSON, with its keys in their order.
func (n *Node) AppendJSON(out []byte) []byte {
	switch {
	case n == nil || n.Kind <= KindNull:
		return append(out, "null"...)
	case n.Kind == KindText:
		quoted, _ := json.Marshal(n.Text) // any string has a JSON form
		return append(out, quoted...)
	case n.Kind == KindList:
		out = append(out, '[')
		for _, item := range n.Items {
			out = append(item.AppendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case n.Kind == KindMap:
		out = append(out, '{')
		for _, e := range n.Entries {
			out = append(TextNode(e.Key).AppendJSON(out), ':')
			out = append(e.Value.AppendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	return append(out, n.Text...)
}

// budget bounds a tree as it will be once its aliases are written out. Its methods name the limit that was passed, if any.
type budget struct {
	of            string // what messages call the tree
	values, bytes int
}

func (b *budget) tooDeep() string {
	return fmt.Sprintf("%s is nested deeper than the limit of %d levels", b.of, maxDepth)
}

func (b *budget) tooMany() string {
	return fmt.Sprintf("%s has more than the limit of %d values, counting what aliases repeat", b.of, maxValues)
}

func keyTooLong() string {
	return fmt.Sprintf("a key is longer than the limit of %d bytes", maxKeyBytes)
}

func (b *budget) spend(size, depth int) (excess string) {
	b.values++
	b.bytes += size
	switch {
	case depth > maxDepth:
		return b.tooDeep()
	case b.values > maxValues:
		return b.tooMany()
	case b.bytes > MaxBytes:
		return b.of + " is larger than the limit of 1 MiB, counting what aliases repeat"
	}
	return ""
}

// CheckSize reports a tree that has outgrown the limits, as one can with its defaults.
func (r *Report) CheckSize(n *Node, line int) {
	if excess := (&budget{of: r.Format.Part}).spendAt(n, 0); excess != "" {
		r.Fail("", line, "%s", excess)
	}
}

func (b *budget) spendAt(n *Node, depth int) (excess string) {
	if n == nil {
		return ""
	}
	excess = b.spend(len(n.Text), depth)
	for i := 0; excess == "" && i < len(n.Items); i++ {
		excess = b.spendAt(n.Items[i], depth+1)
	}
	for i := 0; excess == "" && i < len(n.Entries); i++ {
		b.bytes += len(n.Entries[i].Key)
		excess = b.spendAt(n.Entries[i].Value, depth+1)
	}
	return excess
}
