package natsapi

import (
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

func TestAnyEventHasThreeLiteralTokens(t *testing.T) {
	for _, c := range [][3]string{
		{"box/k3v9", "box.attached", "box.k3v9.attached"},
		{"exec/e1", "action.claimed", "exec.e1.action~claimed"},
		{"spec/@a/b", "spec.added", "spec.@a/b.added"},
		{"token/a.b@c", "token.created", "token.a~b@c.created"},
		{"published/all", "published.host:done", "published.all.published~host:done"},
		{"token/* >\r\n~%é", "token.created", "token.%2A%20%3E%0D%0A%7E%25%C3%A9.created"},
		{"log", "log.repaired", "log.%.repaired"},
	} {
		want.Equal(t, topicOf(&events.Event{Subject: c[0], Type: c[1]}), c[2])
	}
}
