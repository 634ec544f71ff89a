package cloudevent

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
)

const headerPrefix = "ce-"

// stamped names the attributes that only berth sets. They are refused, so that nobody believes theirs were kept.
var stamped = [...]string{"actor", "position", "revision", "cause"}

// attributes gives the text of an event's attribute, and says whether the event has it in any form.
type attributes func(name string) (text string, present bool)

// Read returns the event in a message, structured or in binary mode. found is false if the message does not claim to be
// a CloudEvent. Attributes that berth does not store are ignored, and the data is left for the service to check.
func Read(header map[string][]string, body []byte) (event protocol.PublishRequest, found bool, err error) {
	media, _, _ := strings.Cut(strings.ToLower(Header(header, "Content-Type")), ";")
	declared := strings.HasPrefix(media, "application/cloudevents")
	switch {
	case declared && strings.TrimSpace(media) != MediaType:
		return event, true, invalid("send one event at a time, as "+MediaType, "berth does not read %.100q", media)
	case !declared && Header(header, headerPrefix+"specversion") != "":
		event, err = read(fromHeaders(header))
		event.Data = body
		return event, true, err
	case !declared && !bytes.Contains(body, []byte(`"specversion"`)):
		return event, false, nil
	}
	var members map[string]jsontext.Value
	// What has been decoded before an error stays.
	if err = json.Unmarshal(body, &members); !declared && members["specversion"] == nil {
		return event, false, nil
	} else if err != nil {
		return event, true, invalid("send one JSON object in UTF-8, with no name twice", "the CloudEvent is not a JSON object")
	}
	if event, err = read(fromMembers(members)); err == nil {
		event.Data, err = dataIn(members)
	}
	return event, true, err
}

// Header returns the first value of a header, however its name is capitalised: NATS leaves that to the sender.
func Header(header map[string][]string, name string) string {
	for key, values := range header {
		if len(key) == len(name) && len(values) > 0 && strings.EqualFold(key, name) {
			return values[0]
		}
	}
	return ""
}

func fromHeaders(header map[string][]string) attributes {
	return func(name string) (string, bool) {
		text := Header(header, headerPrefix+name)
		// Senders are to escape these with percent signs, and many do not.
		if unescaped, err := url.PathUnescape(text); err == nil {
			text = unescaped
		}
		return strings.ToValidUTF8(text, "\x00"), text != "" // the service refuses a control character
	}
}

func fromMembers(members map[string]jsontext.Value) attributes {
	return func(name string) (string, bool) {
		value := members[name]
		if value.Kind() != '"' {
			return "", value != nil && value.Kind() != 'n'
		}
		text, _ := jsontext.AppendUnquote(nil, value) // it has been decoded once
		return string(text), true
	}
}

func read(attribute attributes) (event protocol.PublishRequest, err error) {
	if version, _ := attribute("specversion"); version != "1.0" {
		return event, invalid(`set specversion to "1.0"`, "the CloudEvent has the specversion %.20q", version)
	}
	for _, name := range stamped {
		if _, present := attribute(name); present {
			return event, invalid("leave it out, or put it in the data", "the attribute %s is set by berth alone", name)
		}
	}
	for _, field := range []struct {
		name     string
		text     *string
		optional bool
	}{{"id", &event.ID, false}, {"source", &event.Source, false}, {"type", &event.Type, false}, {"box", &event.Box, true}} {
		var present bool
		if *field.text, present = attribute(field.name); *field.text == "" && (present || !field.optional) {
			return event, invalid("give it as a string that is not empty", "the CloudEvent has no usable %s", field.name)
		}
	}
	return event, nil
}

func dataIn(members map[string]jsontext.Value) ([]byte, error) {
	encoded, present := fromMembers(members)("data_base64")
	if !present {
		return members["data"], nil
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || encoded == "" || members["data"] != nil {
		return nil, invalid("give the data as JSON in data, and only there", "the CloudEvent's data_base64 is not base64, or comes with data")
	}
	return data, nil
}

func invalid(remedy, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeInvalidRequest, remedy, format, args...)
}
