package natsapi

import (
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	serviceName = "berth"
	// serviceVersion is that of the API, like the v1 in HTTP's routes.
	serviceVersion = "1.0.0"
)

// description is how a NATS service answers PING and INFO. The library for that would cost every start of the program.
type description struct {
	Type        string            `json:"type"`
	Name        string            `json:"name"`
	ID          string            `json:"id"`
	Version     string            `json:"version"`
	Metadata    map[string]string `json:"metadata"`
	Description string            `json:"description,omitempty"`
	Endpoints   []endpoint        `json:"endpoints,omitempty"`
}

type endpoint struct {
	Name     string            `json:"name"`
	Subject  string            `json:"subject"`
	Metadata map[string]string `json:"metadata"`
}

func (a *account) onDiscovery(msg *nats.Msg) {
	about := description{Name: serviceName, ID: a.door.server.ID(), Version: serviceVersion}
	verb, target, _ := strings.Cut(strings.TrimPrefix(msg.Subject, discovery), ".")
	if !slices.Contains([]string{"", about.Name, about.Name + "." + about.ID}, target) {
		return
	}
	switch verb {
	case "PING":
		about.Type = "io.nats.micro.v1.ping_response"
	case "INFO":
		about.Type, about.Description, about.Endpoints = "io.nats.micro.v1.info_response", "Sandboxes for coding agents", endpoints()
	default:
		return
	}
	body, _ := service.Encode(about) // strings always encode
	a.answer(msg, nil, body)
}

func endpoints() (all []endpoint) {
	add := func(name, subject, summary string, roles service.Roles) {
		all = append(all, endpoint{strings.ReplaceAll(name, ".", "-"), subject, map[string]string{"summary": summary, "roles": roles.String()}})
	}
	for _, op := range service.Table() {
		add(op.Name, protocol.SubjectAPI+op.Name, op.Summary, op.Roles)
	}
	add("publish", protocol.SubjectPublish+">", "Add an event from outside, as plain JSON or a CloudEvent", service.Publishers)
	return all
}
