package expr

import (
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func scope(variable string, _ []string) (any, error) {
	return Decode([]byte(map[string]string{"inputs": `{"n":1,"ref":"main","list":[1,2.5],"raw":"${{ 1 }}"}`, "stdout": `"{\"a\": [1]}\n"`}[variable]))
}

func TestTemplatesKeepTypesAndNeverEvaluateTheirValues(t *testing.T) {
	for template, wanted := range map[string]string{
		"plain }}": `"plain }}"`, "${{ inputs.n + 1 }}": `2`, "v${{ inputs.n }}-${{inputs.ref}}": `"v1-main"`, "${{ inputs.list }}": `[1,2.5]`,
		" ${{ inputs.list }}": `" [1,2.5]"`, "${{ {'a': {'b': '}}'}} }}": `{"a":{"b":"}}"}}`, "x${{ inputs.raw }}": `"x${{ 1 }}"`,
		"${{ inputs.map(k, k) + {10: 0, 9: 0}.filter(k, true) }}":       `["list","n","raw","ref",9,10]`,
		"${{ 'a,b'.split(',').map(s, s.replace('a', 'c')).join('+') }}": `"c+b"`,
		"${{ fromJSON(stdout).a[0] + 1 }}":                              `2`, "${{ stdout.trim().size() }}": `10`, "${{ inputs.?other.orValue('none') }}": `"none"`,
	} {
		got, err := JSON(template, scope)
		want.Equal(t, []any{string(got), err}, []any{wanted, nil})
	}
}

func TestWhatCannotBeEvaluatedSaysWhy(t *testing.T) {
	ten := "[0,1,2,3,4,5,6,7,8,9]"
	doubled := "['0123456789']" + strings.Repeat(".map(s, s+s+s+s+s+s+s+s)", 12)
	shared := "[" + ten + "]" + strings.Repeat(".map(l, [l,l,l,l,l,l,l,l])", 12)
	for source, why := range map[string]string{
		"{1: 0, '1': 0}": "two keys", "inputs.other": "no such key", "secrets.key": "undeclared reference", "1 +": "no valid expression", "1.0/0.0": "JSON cannot hold", "'": "has no }}",
		strings.Repeat(ten+".map(x, ", 8) + "1" + strings.Repeat(")", 8): "too much work", doubled: "too much work", shared: "too much work",
		shared + " == " + shared: "too much work", "['" + strings.Repeat("a", 200) + "']" + strings.Repeat(".map(s, s.replace('', s))", 4): "too large",
		"[inputs, inputs].all(a, a == a)": "written out with variables", "inputs.?list.optMap(l, l).value().matches('a')": "not offered",
		"optional.of([inputs, inputs]).optMap(l, l == l)": "written out with variables",
	} {
		_, err := JSON("${{ "+source+" }}", scope)
		want.Contains(t, err.Error(), why)
	}
	_, err := Holds("inputs.ref", scope)
	want.Contains(t, err.Error(), "neither true nor false")
}

func TestCheckNamesWhatIsUsed(t *testing.T) {
	uses, err := CheckCondition(`steps.a.state == steps['b-c'].outputs.x && inputs.list.all(x, x in matrix)`)
	want.Equal(t, []any{uses, err}, []any{[]Use{{"steps", "a", "state", ""}, {"steps", "b-c", "outputs", "x"}, {"inputs", "list", "", ""}, {"matrix", "", "", ""}}, nil})
}
