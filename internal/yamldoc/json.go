package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// ReadJSON returns nil after reporting why data cannot be read. Its nodes have no lines.
func (r *Report) ReadJSON(data []byte) *Node {
	const longestEscape = len(`\u0000`)
	if len(data) > (longestEscape+1)*MaxBytes {
		r.tooLarge(0)
		return nil
	}
	reader := jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data)), budget: budget{of: r.Format.Part}}
	reader.UseNumber()
	root, err := reader.value(0)
	if err != nil {
		r.Fail("", 0, "%s's JSON cannot be read: %v", r.Format.Part, err)
		return nil
	}
	if _, err := reader.Token(); !errors.Is(err, io.EOF) {
		r.Fail("", 0, "%s's JSON goes on after its end", r.Format.Part)
		return nil
	}
	return root
}

type jsonReader struct {
	*json.Decoder
	budget
}

func (j *jsonReader) value(depth int) (*Node, error) {
	token, err := j.Token()
	if err != nil {
		return nil, err
	}
	n := &Node{Kind: KindNull}
	switch token := token.(type) {
	case bool:
		n.Kind, n.Text = KindBool, strconv.FormatBool(token)
	case json.Number:
		n.Kind, n.Text = KindNumber, token.String()
	case string:
		n.Kind, n.Text = KindText, token
	case json.Delim:
		if n.Kind = KindList; token == '{' {
			n.Kind = KindMap
		}
	}
	if excess := j.spend(len(n.Text), depth); excess != "" {
		return nil, errors.New(excess)
	}
	if n.Kind < KindList {
		return n, nil
	}
	return n, j.members(n, depth)
}

func (j *jsonReader) members(n *Node, depth int) error {
	seen := map[string]bool{}
	for j.More() {
		var key string
		if n.Kind == KindMap {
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
		case n.Kind == KindMap:
			n.Entries = append(n.Entries, Entry{Key: key, Value: value})
		default:
			n.Items = append(n.Items, value)
		}
	}
	_, err := j.Token()
	return err
}
