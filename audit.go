package berth

import "context"

func (s *Server) startAudit(context.Context) error { return nil }
