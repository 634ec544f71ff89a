package service

import "context"

// Via returns the node through which a request came.
func (s *Service) Via(context.Context) string { return s.Node }
