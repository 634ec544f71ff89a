package workers

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/workers/e2b"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// What a leader asks of a node, beside the calls of package remote.
var (
	describeHost = nodelink.Method[nodelink.None, hostDescription]{Name: "host.describe"}
	openWay      = nodelink.Method[wayRequest, nodelink.None]{Name: "way.open", Sentinels: []error{provider.ErrAsleep, provider.ErrNoBox}}
	leaveWay     = nodelink.Method[provider.Ref, nodelink.None]{Name: "way.leave"}
	checkWay     = nodelink.Method[boxRequest, nodelink.None]{Name: "way.check"}
	flushWays    = nodelink.Method[boxRequest, nodelink.None]{Name: "way.flush"}
)

// What a node asks of its leader, each about one of its own boxes.
var (
	readPolicy      = nodelink.Method[boxRequest, egress.Policy]{Name: "egress.policy"}
	followPolicy    = nodelink.Method[boxRequest, egress.Policy]{Name: "egress.follow"}
	recordDecisions = nodelink.Method[decisionsRequest, nodelink.None]{Name: "egress.record"}
	readBindings    = nodelink.Method[boxRequest, []events.Binding]{Name: "secret.bindings"}
	readSecrets     = nodelink.Method[secretsRequest, []boundSecret]{Name: "secret.values"}
	signLeaf        = nodelink.Method[leafRequest, []byte]{Name: "secret.sign"}
	readE2BKey      = nodelink.Method[boxRequest, e2b.Key]{Name: "secret.e2b_key"}
)

type hostDescription struct {
	Providers []remote.Description    `json:"providers"`
	Offers    map[string]events.Offer `json:"offers"`
	Slots     []events.EgressAddress  `json:"slots"`
}

type wayRequest struct {
	Run run     `json:"run"`
	How opening `json:"how"`
}

type boxRequest struct {
	Box string `json:"box"`
}

type decisionsRequest struct {
	Box       string                  `json:"box"`
	Decisions []events.EgressDecision `json:"decisions"`
}

type secretsRequest struct {
	Box     string         `json:"box"`
	Binding events.Binding `json:"binding"`
}

type boundSecret struct {
	Placeholder string `json:"placeholder"`
	Value       []byte `json:"value"`
	Header      string `json:"header,omitzero"`
}

type leafRequest struct {
	Box       string `json:"box"`
	Host      string `json:"host"`
	PublicKey []byte `json:"publicKey"`
}
