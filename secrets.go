package berth

func (s *Server) startSecrets() error { return nil }
