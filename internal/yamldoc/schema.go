package yamldoc

import (
	"encoding/json"
	"slices"
)

type object = map[string]any

// Schema returns the JSON Schema of s.
func (s *Shape) Schema() map[string]any {
	switch s.Kind {
	case KindNull:
		return object{"type": "null"}
	case KindBool:
		return object{"type": "boolean"}
	case KindNumber:
		if s.Whole {
			return object{"type": "integer", "minimum": s.Least, "maximum": s.Most}
		}
		return object{"type": "number", "minimum": s.Least, "maximum": s.Most}
	case KindText:
		return object{"type": "string", "pattern": s.Pattern.String()}
	case KindList:
		return object{"type": "array", "items": s.Item.Schema()}
	case KindMap:
		return s.mappingSchema()
	}
	if s.Choices == nil {
		return object{}
	}
	var choices []object
	for _, choice := range s.Choices {
		choices = append(choices, choice.Schema())
	}
	return object{"anyOf": choices}
}

func (s *Shape) mappingSchema() object {
	schema, properties := object{"type": "object", "additionalProperties": s.Open}, object{}
	if s.Item != nil {
		schema["additionalProperties"] = s.Item.Schema()
	}
	var required []string
	for _, m := range s.Members {
		property := m.Shape.Schema()
		property["description"] = m.Doc
		if m.Deprecated {
			property["deprecated"] = true
		}
		if m.Fallback != nil {
			property["default"] = json.RawMessage(m.Fallback.AppendJSON(nil))
		}
		if m.Required {
			required = append(required, m.Key)
		}
		properties[m.Key] = property
		schema["properties"] = properties
	}
	if required != nil {
		schema["required"] = required
	}
	var forms []object
	for _, form := range s.Forms {
		// Every member is in one form, so counting the keys rules out the other forms'.
		forms = append(forms, object{"required": slices.Clone(form), "maxProperties": len(form)})
		schema["oneOf"] = forms
	}
	return schema
}
