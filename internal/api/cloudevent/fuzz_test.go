package cloudevent_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"

	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzRead wants a structured event to read as encoding/json reads it, and the same as in binary mode.
func FuzzRead(f *testing.F) {
	const head = `{"specversion":"1.0","id":"a %41","source":"é","type":"t"`
	for _, seed := range []string{head + `,"data":{"a":1}}`, head + `,"data_base64":"e30=","box":"b"}`, head + `,"actor":1}`, head + `,"id":null}`, head, `{"a":"specversion"}`} {
		f.Add("application/json", []byte(seed))
		f.Add(cloudevent.MediaType+"; charset=utf-8", []byte(seed))
	}
	f.Fuzz(func(t *testing.T, media string, body []byte) {
		testfuzz.Frugal(t, len(body))
		event, found, err := cloudevent.Read(http.Header{"content-type": {media}}, body)
		if testfuzz.Refused(t, err) || !found {
			return
		}
		var members map[string]json.RawMessage
		want.NoError(t, json.Unmarshal(body, &members))
		header := http.Header{"Ce-Specversion": {"1.0"}}
		for name, text := range map[string]string{"id": event.ID, "source": event.Source, "type": event.Type} {
			var wanted string
			want.NoError(t, json.Unmarshal(members[name], &wanted))
			want.Equal(t, text, wanted)
			header.Set("ce-"+name, url.PathEscape(text))
		}
		header.Set("ce-box", url.PathEscape(event.Box))
		inBinaryMode, _, err := cloudevent.Read(header, event.Data)
		want.Equal(t, []any{inBinaryMode, err}, []any{event, nil})
	})
}
