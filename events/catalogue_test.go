package events

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the catalogue into docs")

const catalogueIntro = `# Event catalogue

<!-- Derived from the events package by go generate ./... -->

[events.schema.json](events.schema.json) is the JSON Schema of a whole event, with that of each type's data in ` + "`$defs`" + ` under
the type's name. Later releases may add types, fields and values, and change none. A ` + "`?`" + ` marks a field that may be absent.

An event from outside has its publisher's type and data, and a subject that starts with ` + "`published/`" + `.
`

func TestTheCatalogueInTheManualIsCurrent(t *testing.T) {
	d := newDescriber(t)
	document := d.object(reflect.TypeFor[Event]())
	page := catalogueIntro + "\n## The envelope\n\n" + fieldTable(document)

	family := ""
	for _, name := range slices.Sorted(maps.Keys(catalogue)) {
		data := d.object(reflect.TypeOf(catalogue[name]()).Elem())
		if data.Description == "" {
			t.Errorf("the type of %s has no comment", name)
		}
		d.defs[name] = data
		document.AllOf = append(document.AllOf, map[string]any{
			"if":   map[string]any{"properties": map[string]any{"type": map[string]any{"const": name}, "version": map[string]any{"const": payloadVersion}}},
			"then": map[string]any{"properties": map[string]any{"data": &schema{Ref: defsPrefix + name}}},
		})
		if next, _, _ := strings.Cut(name, "."); next != family {
			family = next
			page += fmt.Sprintf("\n## %s\n\n| Type | Meaning | Data |\n|---|---|---|\n", family)
		}
		page += fmt.Sprintf("| `%s` | %s | %s |\n", name, data.Description, fieldList(data))
	}
	page += "\n## Shared shapes\n\n| Shape | Meaning | Fields or values |\n|---|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(d.defs)) {
		if shape := d.defs[name]; catalogue[name] == nil {
			page += fmt.Sprintf("| %s | %s | %s |\n", name, shape.Description, fieldList(shape))
		}
	}

	document.Dialect, document.Title, document.Defs = "https://json-schema.org/draft/2020-12/schema", "A berth event", d.defs
	encoded, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	for path, derived := range map[string]string{"../docs/events.md": page, "../docs/events.schema.json": string(encoded) + "\n"} {
		if stored, _ := os.ReadFile(path); *update {
			err = os.WriteFile(path, []byte(derived), 0o644)
		} else if string(stored) != derived {
			err = fmt.Errorf("%s is out of date: run go generate ./... in the root", path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryTypeOfEventIsInTheCatalogue(t *testing.T) {
	listed := map[string]bool{"Published": true}
	for _, construct := range catalogue {
		listed[reflect.TypeOf(construct()).Elem().Name()] = true
	}
	declared := newDescriber(t).payloads
	for _, name := range declared {
		if !listed[name] {
			t.Errorf("%s could be stored, and never read back", name)
		}
	}
	if len(declared) != len(listed) {
		t.Errorf("%d types are declared, and %d listed", len(declared), len(listed))
	}
}

func fieldTable(object *schema) string {
	table := "| Field | Is | Meaning |\n|---|---|---|\n"
	for _, name := range object.order {
		table += fmt.Sprintf("| %s | %s | %s |\n", object.label(name), object.Properties[name].kind(), object.Properties[name].Description)
	}
	return table
}

func fieldList(object *schema) string {
	var fields []string
	for _, value := range object.Examples {
		fields = append(fields, "`"+value+"`")
	}
	for _, name := range object.order {
		fields = append(fields, object.label(name)+" "+object.Properties[name].kind())
	}
	return strings.Join(fields, ", ")
}

func (s *schema) label(field string) string {
	if slices.Contains(s.Required, field) {
		return "`" + field + "`"
	}
	return "`" + field + "`?"
}

func (s *schema) kind() string {
	switch {
	case s.Ref != "":
		return strings.TrimPrefix(s.Ref, defsPrefix)
	case s.Items != nil:
		return "list of " + s.Items.kind()
	case s.AdditionalProperties != nil:
		return "map of " + s.AdditionalProperties.kind()
	case s.Format != "":
		return "time"
	case s.ContentEncoding != "":
		return s.ContentEncoding
	case s.Type == "":
		return "any JSON"
	}
	return s.Type
}

func TestNoTypeOfTheCatalogueCanBePublished(t *testing.T) {
	for _, name := range Types() {
		if !IsReserved(name) {
			t.Errorf("an event from outside could pass for %s", name)
		}
	}
}
