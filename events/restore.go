package events

var restoreTypes []func() Payload
