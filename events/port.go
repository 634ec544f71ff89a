package events

var portTypes []func() Payload
