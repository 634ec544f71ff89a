package service

import (
	"errors"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestAnOpenOperationDropsUnknownFieldsAndRefusesNull(t *testing.T) {
	var request struct {
		Text  string `json:"text"`
		Inner *struct {
			Count *int `json:"count"`
		} `json:"inner"`
	}
	op := Op{}.open()
	want.NoError(t, op.Decode([]byte(`{"text":"a","other":null,"inner":{"count":1,"more":[null]}}`), &request))
	want.Equal(t, []any{request.Text, *request.Inner.Count}, []any{"a", 1})
	for encoded, field := range map[string]string{`{"text":null}`: "text", `{"inner":null}`: "inner", `{"inner":{"count":null}}`: "inner.count", `{"inner":3}`: "inner"} {
		refusal, _ := errors.AsType[*protocol.Error](op.Decode([]byte(encoded), &request))
		want.Equal(t, refusal.Field, field)
	}
	want.Code(t, Op{}.Decode([]byte(`{"other":1}`), &request), protocol.CodeInvalidRequest)
}

func TestAnotherDoorsRequestHoldsSoManyValues(t *testing.T) {
	for item, most := range map[string]int{"0": 65_535, "[]": 65_535, "{}": 8192, "null": 8192} {
		var list []any
		want.NoError(t, Unmarshal([]byte("["+strings.Repeat(item+",", most-1)+item+"]"), &list))
		want.Equal(t, len(list), most)
		want.Code(t, Unmarshal([]byte("["+strings.Repeat(item+",", most)+item+"]"), &list), protocol.CodeRequestTooLarge)
	}
}
