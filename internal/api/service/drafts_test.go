package service

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

type verdict struct {
	Accepted   bool
	Field      string
	Violations []string
}

func (wanted verdict) compare(t *testing.T, err error) {
	t.Helper()
	if wanted.Accepted {
		want.NoError(t, err)
		return
	}
	refusal := want.Code(t, err, protocol.CodeInvalidRequest)
	want.Equal(t, refusal.Field, cmp.Or(wanted.Field, refusal.Field))
	want.Equal(t, refusal.Violations, wanted.Violations)
}

// admit reads a request as an operation does, and checks it.
func admit[Request any](name string, encoded []byte, request Request, check func(Request) error) error {
	table := Table()
	if err := table[slices.IndexFunc(table, func(op Op) bool { return op.Name == name })].Decode(encoded, &request); err != nil {
		return err
	}
	return check(request)
}

func TestVectorsDraftShapes(t *testing.T) {
	type input struct {
		Op         string
		Value      json.RawMessage
		TextRepeat *struct {
			Unit  string
			Count int
		}
	}
	vectors.Run(t, "draft-shapes", func(t *testing.T, in input, wanted verdict) {
		if in.TextRepeat != nil {
			var fields map[string]json.RawMessage
			want.NoError(t, json.Unmarshal(in.Value, &fields))
			fields["text"], _ = json.Marshal(strings.Repeat(in.TextRepeat.Unit, in.TextRepeat.Count))
			in.Value, _ = json.Marshal(fields)
		}
		if in.Op == "clear" {
			wanted.compare(t, admit(protocol.OpDraftClear, in.Value, protocol.ClearDraftRequest{}, draft.CheckClear))
		} else {
			wanted.compare(t, admit(protocol.OpDraftWrite, in.Value, protocol.WriteDraftRequest{}, draft.CheckWrite))
		}
	})
}

func TestVectorsFreshLinks(t *testing.T) {
	type input struct {
		Shape string
		Value json.RawMessage
	}
	const missing = -1 // which a link that lacks its number keeps
	vectors.Run(t, "fresh-links", func(t *testing.T, in input, wanted verdict) {
		switch in.Shape {
		case "turn":
			wanted.compare(t, admit(protocol.OpConversationStart, in.Value, protocol.StartConversationRequest{}, conversation.CheckStart))
		case "forkedFrom":
			wanted.compare(t, admit(protocol.OpConversationStart, in.Value, events.ForkedFrom{Index: missing}, func(link events.ForkedFrom) error {
				return conversation.CheckLinks(events.ConversationStarted{ForkedFrom: &link})
			}))
		default:
			wanted.compare(t, admit(protocol.OpConversationStart, in.Value, events.FreshStart{At: missing}, func(link events.FreshStart) error {
				return conversation.CheckLinks(events.ConversationStarted{FreshOf: &link})
			}))
		}
	})
}

func TestABadDraftIsRefusedByItsFieldAndNeverQuoted(t *testing.T) {
	for fields, field := range map[string]string{
		`"txet":"private"`: "text",
		`"text":"","attachments":["a","private/../b"]`:                "attachments.1",
		`"text":"","attachments":["private\\..\\b"]`:                  "attachments.0",
		`"text":"","attachments":["/private"]`:                        "attachments.0",
		`"text":"","attachments":[""]`:                                "attachments.0",
		`"text":"private","since":-1`:                                 "since",
		`"text":"private","base":9007199254740992`:                    "base",
		`"text":"","forkOf":{"conversationId":"o","files":"now"}`:     "forkOf.keep",
		`"text":"","freshOf":{"conversationId":"o","kind":"private"}`: "freshOf.kind",
	} {
		err := admit(protocol.OpDraftWrite, []byte(`{"id":"c",`+fields+`}`), protocol.WriteDraftRequest{}, draft.CheckWrite)
		verdict{Field: field}.compare(t, err)
		want.Equal(t, strings.Contains(err.Error(), "private"), false)
	}
}
