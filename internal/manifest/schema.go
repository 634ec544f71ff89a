package manifest

import (
	"encoding/json"
	"slices"
)

type object = map[string]any

// Schema returns the JSON Schema of a SANDBOX.md's front matter.
func Schema() map[string]any {
	schema := grammar().schema()
	schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	schema["title"] = "SANDBOX.md front matter"
	schema["description"] = "A box, in the AIP-36 format. `berth spec check` also refuses credentials in config, two mounts at one path, " +
		"an idle time past 100 years, and older lifecycle keys that disagree with the newer ones."
	return schema
}

func (s *shape) schema() object {
	switch s.kind {
	case kindNull:
		return object{"type": "null"}
	case kindBool:
		return object{"type": "boolean"}
	case kindNumber:
		if s.whole {
			return object{"type": "integer", "minimum": s.least, "maximum": s.most}
		}
		return object{"type": "number", "minimum": s.least, "maximum": s.most}
	case kindText:
		return object{"type": "string", "pattern": s.pattern.String()}
	case kindList:
		return object{"type": "array", "items": s.item.schema()}
	case kindMap:
		return s.mappingSchema()
	}
	var choices []object
	for _, choice := range s.choices {
		choices = append(choices, choice.schema())
	}
	return object{"anyOf": choices}
}

func (s *shape) mappingSchema() object {
	schema, properties := object{"type": "object", "additionalProperties": s.open}, object{}
	var required []string
	for _, m := range s.members {
		property := m.shape.schema()
		property["description"] = m.doc
		if m.deprecated {
			property["deprecated"] = true
		}
		if m.fallback != nil {
			property["default"] = json.RawMessage(m.fallback.appendJSON(nil))
		}
		if m.required {
			required = append(required, m.key)
		}
		properties[m.key] = property
		schema["properties"] = properties
	}
	if required != nil {
		schema["required"] = required
	}
	var forms []object
	for _, form := range s.forms {
		// Every member is in one form, so counting the keys rules out the other forms'.
		forms = append(forms, object{"required": slices.Clone(form), "maxProperties": len(form)})
		schema["oneOf"] = forms
	}
	return schema
}
