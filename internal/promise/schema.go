package promise

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Schema is the part of a JSON Schema that programs depend on.
type Schema struct {
	Ref                  string `json:"$ref"`
	Type                 any
	Format               string
	ContentEncoding      string
	Enum                 []any
	Required             []string
	Properties           map[string]*Schema
	Defs                 map[string]*Schema `json:"$defs"`
	Items                *Schema
	AdditionalProperties *Schema
	AnyOf, OneOf         []*Schema
}

// UnmarshalJSON also takes the schemas true and false, which describe nothing.
func (s *Schema) UnmarshalJSON(text []byte) error {
	type plain Schema
	if text[0] != '{' {
		return nil
	}
	return json.Unmarshal(text, (*plain)(s))
}

// Flow says who writes a value.
type Flow int

// The two flows.
const (
	Input  Flow = iota // a program gives it to berth
	Output             // berth gives it to a program
)

// Shapes turns schemas into facts. Those that are referred to are described once, under their names.
type Shapes struct {
	Facts
	Named map[string]*Schema

	seen map[visit]bool
}

type visit struct {
	name string
	flow Flow
}

// Describe notes the type, the values and the fields of what stands at a place.
func (d *Shapes) Describe(place string, s *Schema, flow Flow) {
	if s == nil {
		return
	}
	if kind := s.kind(); kind != "" {
		d.Offer("%s is %s", place, kind)
	}
	if s.Ref != "" {
		d.describeNamed(path.Base(s.Ref), flow)
	}
	d.describeDemands(place, s, flow)
	for _, value := range s.Enum {
		d.Offer("%s may be %v", place, value)
	}
	for name, field := range s.Properties {
		if field.kind() == "" && len(field.AnyOf)+len(field.OneOf) == 0 {
			d.Offer("%s.%s is any JSON", place, name)
		}
		d.Describe(place+"."+name, field, flow)
	}
	d.Describe(place+"[]", s.Items, flow)
	d.Describe(place+".*", s.AdditionalProperties, flow)
	for _, form := range slices.Concat(s.AnyOf, s.OneOf) {
		open := *form
		open.Required = nil // which holds only for this form, and another may be added
		d.Describe(place, &open, flow)
	}
}

func (d *Shapes) describeNamed(name string, flow Flow) {
	if d.seen == nil {
		d.seen = map[visit]bool{}
	}
	if v := (visit{name, flow}); !d.seen[v] {
		d.seen[v] = true
		d.Describe(name, d.Named[name], flow)
	}
}

func (d *Shapes) describeDemands(place string, s *Schema, flow Flow) {
	given := place + " as input"
	if flow == Input && s.Type == "object" {
		d.Offer("%s", given)
	}
	for _, name := range s.Required {
		if flow == Input {
			d.Demand(given, name)
		} else {
			d.Offer("%s.%s is always given", place, name)
		}
	}
}

func (s *Schema) kind() string {
	switch {
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Type == nil:
		return ""
	}
	types := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Type), "[]"), " ", " or ")
	if form := s.Format + s.ContentEncoding; form != "" {
		return types + " (" + form + ")"
	}
	return types
}
