package service

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
)

var errNull = errors.New("null")

// refuseNull keeps a null from reading as a field that was left out, which can mean "whatever is there".
var refuseNull = json.WithUnmarshalers(json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ any) error {
	if in.PeekKind() == 'n' {
		return errNull
	}
	return errors.ErrUnsupported
}))

// Decode reads a request. It refuses unknown fields, since a misspelt limit must not give a box without one. An Open
// operation drops them, and refuses null.
func (op Op) Decode(encoded []byte, request any) error {
	if encoded = bytes.TrimSpace(bytes.TrimPrefix(encoded, []byte("\ufeff"))); len(encoded) == 0 {
		return nil
	}
	strictness := json.RejectUnknownMembers(true)
	if op.Open {
		strictness = refuseNull
	}
	err := json.Unmarshal(encoded, request, strictness)
	if err == nil {
		return nil
	}
	remedy := "send one JSON object in UTF-8, with the fields that /openapi.json lists for " + op.Name
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return protocol.Errorf(protocol.CodeInvalidRequest, remedy, "the request is not JSON: %.200s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	field := strings.ReplaceAll(strings.TrimPrefix(string(mismatch.JSONPointer), "/"), "/", ".")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return protocol.Errorf(protocol.CodeInvalidRequest, remedy, "%s has no field %.100q", op.Name, field)
	case field == "":
		return protocol.Errorf(protocol.CodeInvalidRequest, remedy, "the request is not a JSON object")
	case errors.Is(err, errNull):
		return protocol.Invalid(field, remedy, "cannot be null")
	}
	return protocol.Invalid(field, remedy, "must be %s", describeType(mismatch.GoType))
}

func describeType(t reflect.Type) string {
	switch {
	case t == nil:
		return "of another type"
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "a string in base64"
	case t.Kind() == reflect.Slice:
		return "an array"
	case t == reflect.TypeFor[time.Time]():
		return "a time in RFC 3339"
	case t.Kind() == reflect.Map || t.Kind() == reflect.Struct:
		return "an object"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Float64:
		return "a number"
	}
	return "a whole number in its range"
}
