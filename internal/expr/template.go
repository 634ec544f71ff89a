package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
)

const opening, closing = "${{", "}}"

// IsTemplate reports whether a text has an expression in it.
func IsTemplate(text string) bool { return strings.Contains(text, opening) }

// cut returns the text before the first expression, that expression, and the rest.
func cut(text string) (before, source, after string, _ error) {
	before, rest, _ := strings.Cut(text, opening)
	var quote byte
	for i, braces := 0, 0; i < len(rest); i++ {
		switch c := rest[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			braces++
		case braces == 0 && strings.HasPrefix(rest[i:], closing):
			return before, strings.TrimSpace(rest[:i]), rest[i+len(closing):], nil
		case c == '}':
			braces--
		}
	}
	return "", "", "", errors.New("an expression begins with ${{ and has no }} to end it")
}

// asCondition lets a condition do without its braces.
func asCondition(text string) string {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, opening) {
		return text
	}
	return opening + text + closing
}

// Check compiles a template's expressions, and returns what they name.
func Check(template string) (uses []Use, err error) {
	for IsTemplate(template) {
		var source string
		if _, source, template, err = cut(template); err != nil {
			return nil, err
		}
		compiled, err := compile(source)
		if err != nil {
			return nil, err
		}
		uses = append(uses, compiled.uses...)
	}
	return uses, nil
}

// CheckCondition is Check for a condition, which is one expression with or without its braces.
func CheckCondition(condition string) ([]Use, error) {
	_, source, after, err := cut(asCondition(condition))
	if err != nil {
		return nil, err
	} else if after != "" {
		return nil, errors.New("a condition is one expression, with nothing after it")
	}
	compiled, err := compile(source)
	if err != nil {
		return nil, err
	} else if !compiled.gives.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("%.80q gives a value of the type %s, and a condition must give true or false; compare it with something", source, compiled.gives)
	}
	return compiled.uses, nil
}

// Holds evaluates a condition. An empty one holds.
func Holds(condition string, scope Scope) (bool, error) {
	if condition == "" {
		return true, nil
	}
	value, err := Render(asCondition(condition), scope)
	holds, isBool := value.(bool)
	if err == nil && !isBool {
		err = fmt.Errorf("the condition %.80q gives neither true nor false", condition)
	}
	return holds, err
}

// Text renders a template as text, in which a list or a mapping is JSON.
func Text(template string, scope Scope) (string, error) {
	var text strings.Builder
	for IsTemplate(template) {
		before, source, after, err := cut(template)
		var value any
		if err == nil {
			value, err = evaluate(source, scope)
		}
		plain, isText := value.(string)
		if err == nil && !isText {
			var encoded []byte
			encoded, err = Encode(value)
			plain = string(encoded)
		}
		if text.WriteString(before + plain); err == nil && text.Len() > MaxSize {
			err = errTooLarge
		}
		if err != nil {
			return "", err
		}
		template = after
	}
	return text.String() + template, nil
}

// Render evaluates each template in a value. One that is nothing but an expression keeps its type.
func Render(value any, scope Scope) (_ any, err error) {
	switch value := value.(type) {
	case string:
		if before, source, after, err := cut(value); IsTemplate(value) && err == nil && before == "" && after == "" {
			return evaluate(source, scope)
		}
		return Text(value, scope)
	case []any:
		list := make([]any, len(value))
		for i := 0; i < len(value) && err == nil; i++ {
			list[i], err = Render(value[i], scope)
		}
		return list, err
	case map[string]any:
		object := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if object[key], err = Render(value[key], scope); err != nil {
				break
			}
		}
		return object, err
	}
	return withIntegers(value), nil
}

// JSON renders a value as it is stored.
func JSON(value any, scope Scope) ([]byte, error) {
	rendered, err := Render(value, scope)
	if err != nil {
		return nil, err
	}
	return Encode(rendered)
}
