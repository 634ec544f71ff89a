package service

import (
	"context"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/port"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

// PortTokenPrefix starts every token for a port, and no API token.
const PortTokenPrefix = "berthport_"

// PortParts is what the service keeps for exposed ports.
type PortParts struct {
	// URL returns the origin at which a port is visited.
	URL func(ctx context.Context, box string, port int) string

	mu     sync.Mutex
	passes map[port.Pass]*activePass
	visits int
	byBox  map[string]int // of those visits
}

func portOps() []Op {
	return []Op{
		define(protocol.OpPortExpose, Command, Members, (*Service).Expose, "Open a port of a box to visitors; the token of a private one is given only once"),
		define(protocol.OpPortList, Query, Readers, (*Service).ListPorts, "List a box's exposed ports"),
		define(protocol.OpPortClose, Command, Members, (*Service).ClosePort, "End a port's tokens, and cut its connections"),
	}
}

// Expose implements protocol.OpPortExpose.
func (s *Service) Expose(ctx context.Context, caller Caller, r protocol.ExposeRequest) (protocol.Exposure, error) {
	if err := s.requireDialer(ctx, caller, r.Box); err != nil {
		return protocol.Exposure{}, err
	}
	expose, token := port.Expose{Request: r}, PortTokenPrefix+newSecret()
	if !r.Public {
		expose.Hash = hashOf(token)
	}
	exposed, err := submit[port.Exposed](ctx, s, caller, change{op: protocol.OpPortExpose, request: r, command: expose})
	if err != nil {
		return protocol.Exposure{}, err
	}
	if exposed.Hash != expose.Hash {
		return protocol.Exposure{}, protocol.Errorf(protocol.CodeAlreadyIssued, "if it never reached you, ask again with another request key",
			"a token for port %d was issued to an earlier request with this key, and is given only once", r.Port)
	}
	exposed.URL = s.Ports.URL(ctx, exposed.Box, r.Port)
	answer := protocol.Exposure{Port: exposed.Port, Headers: map[string]string{}, BrowserURL: exposed.URL + "/"}
	if !r.Public {
		answer.Headers[protocol.HeaderPortToken] = token
		answer.BrowserURL += "?" + protocol.QueryPortToken + "=" + token
	}
	return answer, nil
}

// requireDialer leaves a box that the caller cannot have to the rules, which may know a request's first answer.
func (s *Service) requireDialer(ctx context.Context, caller Caller, ref string) error {
	if row, err := s.reach(ctx, caller, ref, box.MayExpose); err == nil && row.absence != nil {
		return row.absence
	} else if err == nil {
		return s.Boxes.AdmitPorts(row.Box)
	}
	return nil
}

func dialerOf(guest provider.Box) (provider.Dialer, error) {
	if dialer, can := guest.(provider.Dialer); can {
		return dialer, nil
	}
	return nil, protocol.Errorf(protocol.CodeCannotEnforce, "use a box of another provider", "the box's provider cannot reach ports")
}

// ListPorts implements protocol.OpPortList.
func (s *Service) ListPorts(ctx context.Context, caller Caller, r protocol.BoxRequest) (list protocol.Ports, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, r.Box, box.MayShow)
		list = port.List(v, row.ID)
		return err
	})
	return s.withURLs(ctx, list), err
}

// ClosePort implements protocol.OpPortClose.
func (s *Service) ClosePort(ctx context.Context, caller Caller, r protocol.ClosePortRequest) (protocol.Ports, error) {
	list, err := submit[protocol.Ports](ctx, s, caller, change{op: protocol.OpPortClose, request: r, command: port.Close(r)})
	return s.withURLs(ctx, list), err
}

func (s *Service) withURLs(ctx context.Context, list protocol.Ports) protocol.Ports {
	for i, each := range list.Ports {
		list.Ports[i].URL = s.Ports.URL(ctx, each.Box, each.Port)
	}
	return list
}
