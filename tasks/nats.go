package tasks

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
)

var errConnectionClosed = fmt.Errorf("tasks: %w for good", nats.ErrConnectionClosed)

// NATS returns a source that uses a connection to a server's NATS door, made with nats.Token. Run ends with an error once
// the connection has closed, so give it nats.MaxReconnects(-1) to outlast any outage.
func NATS(conn *nats.Conn) Source { return natsSource{conn} }

type natsSource struct{ conn *nats.Conn }

func (s natsSource) PollTasks(ctx context.Context, r protocol.PollRequest) (answer protocol.Polled, _ error) {
	body, err := json.Marshal(r)
	if err != nil {
		return answer, protocol.Errorf(protocol.CodeInvalidRequest, "give text in UTF-8", "the request cannot be put in JSON: %v", err)
	}
	// The connection would keep the request, and have it claim tasks when nobody waits for them any more.
	if s.conn.IsReconnecting() {
		return answer, nats.ErrConnectionReconnecting
	}
	reply, err := s.conn.RequestWithContext(ctx, protocol.SubjectAPI+protocol.OpTaskPoll, body)
	switch {
	case errors.Is(err, nats.ErrConnectionClosed):
		return answer, errors.Join(errConnectionClosed, s.conn.LastError())
	case err != nil:
		return answer, err
	case reply.Header.Get("Nats-Service-Error") == "":
		err = json.Unmarshal(reply.Data, &answer)
		return answer, err
	}
	var failure protocol.ErrorBody
	if json.Unmarshal(reply.Data, &failure) != nil || failure.Error == nil {
		return answer, fmt.Errorf("tasks: the failure %.200q is not one of berth's", reply.Data)
	}
	return answer, failure.Error
}
