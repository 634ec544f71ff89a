package expr

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzTemplate wants a template to cost little, to give the same each time, and to be refused by Check if it cannot be read.
func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{
		"a ${{ inputs.n + 1 }} }}", "${{ {'a': {'b': '}}'}} }}", "${{ inputs.list.map(x, [x, x]) }}", "${{ fromJSON(stdout).a[0] }}", `${{ "\" }}`,
		"${{ inputs.?other.orValue('a,b').split(',').join('+') }}", "${{ {'a': 1, 'b': 2, 'c': 3}.map(k, k) }}", "${{ {1: 'a', '1': 'b'} }}",
		"${{ 18446744073709551615u }}", "${{ '%s'.format([1.5]) + 'abc'.substring(1) }}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, template string) {
		testfuzz.Frugal(t, len(template))
		got, err := JSON(template, scope)
		for range 8 { // since Go's maps have no order
			again, againErr := JSON(template, scope)
			want.Equal(t, []any{string(again), againErr == nil}, []any{string(got), err == nil})
		}
		if _, unread := Check(template); err == nil && (unread != nil || len(got) > MaxSize || len(got) > 0 && !json.Valid(got)) {
			t.Fatalf("it gives %.200q, and Check says %v", got, unread)
		}
	})
}

// FuzzNormal wants stored JSON to stay as it is, and to say what encoding/json reads in the original.
func FuzzNormal(f *testing.F) {
	for _, seed := range []string{`{"b": 1.0, "a": [1e3, null, "\u00e9"]}`, `9007199254740993`, `{"a":1,"a":2}`, `1e400`, `null`, strings.Repeat("[", 33) + strings.Repeat("]", 33)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, given []byte) {
		stored, err := Normal(given)
		if err != nil || stored == nil {
			return
		}
		again, err := Normal(stored)
		want.Equal(t, []any{string(again), err}, []any{string(stored), nil})
		var before, after any
		want.NoError(t, errors.Join(json.Unmarshal(given, &before), json.Unmarshal(stored, &after)))
		want.Equal(t, after, before)
	})
}
