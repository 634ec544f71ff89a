package protocol

// The names at the NATS door.
const (
	// SubjectAPI and the name of a command or query is the subject that takes it.
	SubjectAPI = "berth.api."
	// SubjectPublish and a type is the subject that takes an event from outside.
	SubjectPublish = "berth.publish."
	// SubjectEvents starts the subject of each event. A kind, an id and what happened follow, one token each.
	SubjectEvents = "berth.events."
	// StreamEvents is the JetStream stream of the recent events that a token may read.
	StreamEvents = "BERTH_EVENTS"
)
