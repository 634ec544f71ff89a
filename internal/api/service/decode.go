package service

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// An empty object or a null can become a struct of hundreds of bytes, so a request's size does not bound its memory.
	maxValues, maxObjects = 65_536, 8192
	// One token has only a few requests over smallRequest bytes read and decoded at a time.
	smallRequest, maxLargeRequests = 64 << 10, 4
	fewObjects                     = 256
)

// costlyDecodes makes requests with more than fewObjects take turns. Those who hold it wait for no peer.
var costlyDecodes = make(chan struct{}, 2)

var errNull, errTooMany = errors.New("null"), errors.New("too many values")

// refuseNull keeps a null from reading as a field that was left out, which can mean "whatever is there".
var refuseNull = json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ any) error {
	if in.PeekKind() == 'n' {
		return errNull
	}
	return errors.ErrUnsupported
})

// countValues takes JSON that stays as it is, such as a task's output, for one value.
func countValues() *json.Unmarshalers {
	var values, objects int
	counted := int64(-1)
	return json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ any) error {
		if in.InputOffset() == counted { // again, for what a pointer or an interface holds
			return errors.ErrUnsupported
		} else if values, counted = values+1, in.InputOffset(); in.PeekKind() == '{' || in.PeekKind() == 'n' {
			objects++
		}
		if values > maxValues || objects > maxObjects {
			return errTooMany
		}
		return errors.ErrUnsupported
	})
}

func tooManyValues() error {
	return protocol.Errorf(protocol.CodeRequestTooLarge, "send large content as a file, or in parts", "a request may hold %d values, and %d objects and nulls among them", maxValues, maxObjects)
}

// CountAll counts every value and key without decoding any, and refuses more than a request may hold. It stops where the
// text stops being JSON, which is left to the decoder to refuse.
func CountAll(encoded []byte) (values int, _ error) {
	for in, objects := jsontext.NewDecoder(bytes.NewBuffer(encoded)), 0; ; {
		token, err := in.ReadToken()
		if err != nil {
			return values, nil
		}
		switch token.Kind() {
		case '}', ']':
			continue
		case '{', 'n':
			objects++
		}
		if values++; values > maxValues || objects > maxObjects {
			return values, tooManyValues()
		}
	}
}

// Unmarshal is json.Unmarshal within a request's bounds, for a door whose requests are not berth's own.
func Unmarshal(encoded []byte, into any, options ...json.Options) error {
	if _, err := CountAll(encoded); err != nil {
		return err
	}
	defer awaitTurn(mostObjects(encoded))()
	return json.Unmarshal(encoded, into, options...)
}

// AwaitRoom returns once a request of that size may be read. A size below zero is unknown. Calling done again does nothing.
func (c Caller) AwaitRoom(ctx context.Context, size int64) (done func(), _ error) {
	if size >= 0 && size <= smallRequest {
		return func() {}, nil
	}
	large := &c.token().large
	large.Do(func() { large.slots = make(chan struct{}, maxLargeRequests) })
	select {
	case large.slots <- struct{}{}:
		return sync.OnceFunc(func() { <-large.slots }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Decode reads a request. It refuses unknown fields, since a misspelt limit must not give a box without one. An Open
// operation drops them, and refuses null.
func (op Op) Decode(encoded []byte, request any) error {
	if encoded = bytes.TrimSpace(bytes.TrimPrefix(encoded, []byte("\ufeff"))); len(encoded) == 0 {
		return nil
	}
	err := op.unmarshal(encoded, request)
	if err == nil {
		return nil
	} else if errors.Is(err, errTooMany) {
		return tooManyValues()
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

func mostObjects(encoded []byte) int {
	return bytes.Count(encoded, []byte("{")) + bytes.Count(encoded, []byte("null"))
}

func awaitTurn(objects int) (done func()) {
	if objects <= fewObjects {
		return func() {}
	}
	costlyDecodes <- struct{}{}
	return func() { <-costlyDecodes }
}

func (op Op) unmarshal(encoded []byte, request any) error {
	objects := mostObjects(encoded)
	defer awaitTurn(objects)()
	// Counting is slow, and few requests could reach a limit.
	return json.Unmarshal(encoded, request, op.strictness(len(encoded) > 2*maxValues || objects > maxObjects))
}

func (op Op) strictness(counts bool) json.Options {
	switch {
	case op.Open && counts:
		return json.WithUnmarshalers(json.JoinUnmarshalers(countValues(), refuseNull))
	case op.Open:
		return json.WithUnmarshalers(refuseNull)
	case counts:
		return json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(countValues()))
	}
	return json.RejectUnknownMembers(true)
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
