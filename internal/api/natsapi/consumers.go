package natsapi

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// maxConsumerRequest bounds what a consumer keeps on disk.
const maxConsumerRequest = 16 << 10

// consumerRequests start those that create or change a consumer. They pass through berth even while the stream is open.
var consumerRequests = [...]string{"CONSUMER.CREATE.", "CONSUMER.DURABLE.CREATE."}

func (a *account) holdConsumerRequests() (err error) {
	for _, request := range consumerRequests {
		err = errors.Join(err, a.space.AddMapping(jetStreamAPI+request+">", heldAPI+request+">"))
	}
	return err
}

// objection returns why a request to JetStream is not passed on, or nothing.
func objection(request string, body []byte) string {
	if len(request) > maxSubject {
		return "the subject is too long"
	}
	if !strings.HasPrefix(request, consumerRequests[0]) && !strings.HasPrefix(request, consumerRequests[1]) {
		return ""
	}
	var asked server.CreateConsumerRequest // and decoded by the package that NATS uses, so that both read the same
	switch {
	case len(body) > maxConsumerRequest:
		return "a consumer's settings may have 16 KiB"
	case json.Unmarshal(body, &asked) != nil:
		return "the request is not a consumer's settings in JSON"
	case asked.Config.Direct || asked.Config.Sourcing:
		return "direct and sourcing consumers are for servers" // and NATS does not count them against its limit
	case asked.Config.DeliverSubject != "" && !mayAnswer(asked.Config.DeliverSubject):
		return "a consumer cannot deliver to a subject of berth's or of NATS; use an inbox"
	}
	return ""
}
