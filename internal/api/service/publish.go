package service

import (
	"bytes"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
)

const (
	maxPublishedSize  = 32 << 10
	maxPublishedDepth = 64
)

// Publish implements protocol.OpEventPublish. The data need not have been checked.
func (s *Service) Publish(ctx context.Context, caller Caller, r protocol.PublishRequest) (published protocol.Published, err error) {
	if len(r.Data) > maxPublishedSize || nestsDeeper(r.Data, maxPublishedDepth) {
		return published, protocol.Errorf(protocol.CodeRequestTooLarge, "keep large content in a file, and publish its name",
			"an event's data may have %d KiB, and nest %d deep", maxPublishedSize>>10, maxPublishedDepth)
	}
	// In the form in which it is stored, a repeat is told from other data however it is spaced.
	if r.Data, err = json.Marshal(&events.Published{Data: r.Data}); err != nil {
		return published, protocol.Errorf(protocol.CodeInvalidRequest, "send one JSON value in UTF-8, in which no object has a name twice", "the event's data is not JSON")
	}
	if r.ID != "" {
		caller.RequestKey = ""
	}
	return submit[protocol.Published](ctx, s, caller, change{op: protocol.OpEventPublish, request: r, command: box.Publish(r)})
}

// nestsDeeper keeps out data that would pass here and, a few levels down in its commit, be too deep to read back.
func nestsDeeper(data []byte, limit int) bool {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= limit {
		return false
	}
	for tokens := jsontext.NewDecoder(bytes.NewReader(data)); tokens.StackDepth() <= limit; {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
