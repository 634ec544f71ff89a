package expr

import (
	"errors"
	"fmt"
	"math"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxSize bounds a value as JSON.
	MaxSize   = 32 << 10
	maxValues = MaxSize
	// safeInteger is the largest whole number that JSON's readers keep exactly.
	safeInteger = 1 << 53
)

var errTooLarge = fmt.Errorf("its value takes more than %d KiB as JSON, or nests more than %d deep", MaxSize>>10, maxDepth)

// Decode reads JSON so that its whole numbers are integers. Nothing reads as nil.
func Decode(encoded []byte) (value any, err error) {
	if len(encoded) > 0 {
		err = json.Unmarshal(encoded, &value)
	}
	return withIntegers(value), err
}

func withIntegers(value any) any {
	switch value := value.(type) {
	case float64:
		if value == math.Trunc(value) && math.Abs(value) <= safeInteger {
			return int64(value)
		}
	case []any:
		for i := range value {
			value[i] = withIntegers(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = withIntegers(value[key])
		}
	}
	return value
}

// Encode writes a value as it is stored, and nothing for nil.
func Encode(value any) ([]byte, error) {
	if value == nil {
		return nil, nil
	} else if depthOf(value) > maxDepth {
		return nil, errTooLarge
	}
	encoded, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if len(encoded) > MaxSize {
		return nil, errTooLarge
	}
	return encoded, err
}

// Normal returns JSON from outside as it is stored.
func Normal(encoded []byte) ([]byte, error) {
	if len(encoded) > 4*MaxSize {
		return nil, errTooLarge
	}
	value, err := Decode(encoded)
	if err != nil {
		return nil, errors.New("it is not one JSON value in UTF-8")
	}
	return Encode(value)
}

func depthOf(value any) (deepest int) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			deepest = max(deepest, depthOf(item))
		}
	case map[string]any:
		for _, item := range value {
			deepest = max(deepest, depthOf(item))
		}
	default:
		return 0
	}
	return deepest + 1
}

// native counts what it makes, since a few shared lists can stand for any number of values.
func native(value ref.Val, depth int, room *int) (_ any, err error) {
	if *room--; *room < 0 || depth > maxDepth {
		return nil, errTooLarge
	}
	switch value := value.(type) {
	case *types.Err:
		return nil, value
	case types.Null:
		return nil, nil
	case types.String:
		if *room -= len(value); *room < 0 {
			return nil, errTooLarge
		}
		return string(value), nil
	case types.Bool, types.Int, types.Uint:
		return value.Value(), nil
	case types.Double:
		if !math.IsNaN(float64(value)) && !math.IsInf(float64(value), 0) {
			return float64(value), nil
		}
	case traits.Mapper:
		object := map[string]any{}
		for _, key := range sortedKeys(value) {
			name := fmt.Sprint(key.Value())
			if _, twice := object[name]; twice {
				return nil, fmt.Errorf("two keys are both %.60q in JSON", name)
			} else if object[name], err = native(value.Get(key), depth+1, room); err != nil {
				return nil, err
			}
		}
		return object, nil
	case traits.Lister:
		list := []any{}
		for items := value.Iterator(); err == nil && items.HasNext() == types.True; {
			var item any
			item, err = native(items.Next(), depth+1, room)
			list = append(list, item)
		}
		return list, err
	}
	return nil, fmt.Errorf("JSON cannot hold this %s; turn it into text with string()", value.Type().TypeName())
}

// Failure is a value of a scope that fails the expression which uses it, and no other.
func Failure(err error) any { return types.WrapErr(err) }
