package service

import "time"

// MetricsParts is what the service counts.
type MetricsParts struct{}

func (s *Service) observe(string, time.Duration, error) {}
