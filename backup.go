package berth

func (s *Server) offerBackups() {}
