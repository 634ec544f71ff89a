package cloudevent_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/want"
)

func TestEveryFieldOfAnEventIsWritten(t *testing.T) {
	event := &events.Event{
		ID: "01J", Position: 1 << 40, Type: "built", Version: 1, Subject: "published/b", Revision: 2, Box: "b", Actor: "ci", Cause: 3,
		Time: time.UnixMilli(1500), Origin: &events.Origin{ID: `a"b`, Source: "/ci"}, Data: []byte("[1]"),
	}
	want.Equal(t, string(cloudevent.Append(nil, "inst", event)),
		`{"specversion":"1.0","id":"01J","source":"urn:berth:inst","type":"built","subject":"published/b","time":"1970-01-01T00:00:01.5Z",`+
			`"position":"1099511627776","revision":"2","cause":"3","actor":"ci","box":"b","originid":"a\"b","originsource":"/ci",`+
			`"dataversion":1,"datacontenttype":"application/json","data":[1]}`)
}

const start = `{"specversion":"1.0","id":"1","source":"s","type":"t"`

func binary(name, value string) map[string][]string {
	return map[string][]string{"CE-SpecVersion": {"1.0"}, "ce-id": {"1"}, "Ce-Source": {"s"}, "ce-type": {"t"}, name: {value}}
}

func TestEachFormIsRead(t *testing.T) {
	for body, header := range map[string]map[string][]string{
		start + `,"box":"b","data":7,"actor":null,"traceparent":"x"}`: nil,
		start + `,"box":"b","data_base64":"Nw=="}`:                    {"content-type": {"Application/CloudEvents+JSON ; charset=utf-8"}},
		"7": binary("ce-box", "%62"),
	} {
		event, found, err := cloudevent.Read(header, []byte(body))
		want.NoError(t, err)
		want.Equal(t, []any{event, found}, []any{protocol.PublishRequest{Type: "t", ID: "1", Source: "s", Box: "b", Data: []byte("7")}, true})
	}
	for _, plain := range []string{"", `{"inner":{"specversion":"1.0"}}`, `["specversion"]`} {
		_, found, err := cloudevent.Read(nil, []byte(plain))
		want.Equal(t, []any{found, err}, []any{false, nil})
	}
}

func TestWhatIsNoSoundCloudEventIsRefused(t *testing.T) {
	for body, header := range map[string]map[string][]string{
		`{"specversion":"0.3","id":"1","source":"s","type":"t"}`: nil,
		`{"specversion":"1.0","id":1,"source":"s","type":"t"}`:   nil,
		`{"specversion":"1.0","id":"1","type":"t"}`:              nil,
		start + `,"box":7}`:                       nil,
		start + `,"position":7}`:                  nil,
		start + `,"data_base64":"!"}`:             nil,
		start + `,"data":7,"data_base64":"Nw=="}`: nil,
		start + `,"id":"2"}`:                      nil,
		start:                                     {"Content-Type": {cloudevent.MediaType}},
		"[" + start + "}]":                        {"Content-Type": {"application/cloudevents-batch+json"}},
		"7":                                       binary("ce-actor", "admin"),
	} {
		if _, _, err := cloudevent.Read(header, []byte(body)); protocol.CodeOf(err) != protocol.CodeInvalidRequest {
			t.Errorf("%s %v: %v", body, header, err)
		}
	}
}
