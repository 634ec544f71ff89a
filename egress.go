package berth

import "context"

// EgressConfig says how boxes reach the network.
type EgressConfig struct{}

// startEgress runs once the engine is open and s.service is set, and before any worker acts.
func (s *Server) startEgress(context.Context) error { return nil }
