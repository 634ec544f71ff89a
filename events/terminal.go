package events

var terminalTypes []func() Payload
