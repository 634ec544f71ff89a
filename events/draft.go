package events

var draftTypes []func() Payload
