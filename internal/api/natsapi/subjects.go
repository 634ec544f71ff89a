package natsapi

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/natslink"
)

// Berth's own subjects in an account. A secret would not protect them, as a stream's description names its subjects.
// But NATS refuses any that starts with _R_ as a reply or a deliver subject, which leaves only the checked way to them.
const (
	private = "_R_.berth."
	// ingest takes what the stream stores.
	ingest = private + "events."
	// heldAPI gets clients' requests to JetStream while the stream is not open, and those for a new consumer always.
	heldAPI = private + "held."
	// ownAPI reaches JetStream even then.
	ownAPI = private + "api."
	// ownInbox starts the subjects, which no client learns, on which berth gets answers.
	ownInbox = "_BERTH"

	jetStreamAPI = "$JS.API."
	discovery    = "$SRV."
)

// maxSubject keeps the lines that berth sends on a client's word within what NATS takes.
const maxSubject = 1024

// permissionsOf lets a client call berth and read the stream, and a plug-in only keep its link.
func permissionsOf(role events.Role) *server.Permissions {
	if role == events.RoleProvider {
		return &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: []string{natslink.Subjects + "*", natslink.Up + "*"}},
			Subscribe: &server.SubjectPermission{Allow: []string{natslink.Down + "*", nats.InboxPrefix + ">"}},
		}
	}
	publish := []string{protocol.SubjectAPI + ">", protocol.SubjectPublish + ">", discovery + ">", "$JS.ACK.>", "$JS.FC.>"}
	for _, request := range []string{
		"INFO", "STREAM.NAMES", "STREAM.LIST", "STREAM.INFO.*", "STREAM.MSG.GET.*", "DIRECT.GET.>",
		"CONSUMER.CREATE.>", "CONSUMER.DURABLE.CREATE.>", "CONSUMER.DELETE.>", "CONSUMER.INFO.>", "CONSUMER.NAMES.*", "CONSUMER.LIST.*",
		"CONSUMER.MSG.NEXT.>", "CONSUMER.PAUSE.>", "CONSUMER.RESET.>", "CONSUMER.UNPIN.>",
	} {
		publish = append(publish, jetStreamAPI+request, heldAPI+request) // NATS maps a subject first, and checks it then
	}
	return &server.Permissions{
		Publish: &server.SubjectPermission{Allow: publish},
		Subscribe: &server.SubjectPermission{Deny: []string{
			private + ">", ownInbox + ".>", jetStreamAPI + ">", protocol.SubjectAPI + ">", protocol.SubjectPublish + ">",
		}},
	}
}

// mayAnswer keeps berth, which may publish anywhere, from doing so where a client could not.
func mayAnswer(reply string) bool {
	first, _, _ := strings.Cut(reply, ".")
	return reply != "" && len(reply) <= maxSubject && reply[0] != '$' && first != "berth" && first != "_R_" && first != ownInbox && server.IsValidPublishSubject(reply)
}

// topicOf returns the three tokens that follow protocol.SubjectEvents.
func topicOf(event *events.Event) string {
	kind, id, _ := strings.Cut(event.Subject, "/")
	what := event.Type
	if !strings.HasPrefix(event.Subject, events.PublishedPrefix) {
		what = strings.TrimPrefix(what, kind+".")
	}
	return escape(kind) + "." + escape(id) + "." + escape(what)
}

// escape makes one literal token of any text, and different tokens of different texts.
func escape(text string) string {
	if text == "" {
		return "%"
	}
	token := make([]byte, 0, 64)
	for _, c := range []byte(text) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', strings.IndexByte("_-:@/", c) >= 0:
			token = append(token, c)
		case c == '.':
			token = append(token, '~')
		default:
			token = fmt.Appendf(token, "%%%02X", c)
		}
	}
	return string(token)
}
