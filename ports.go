package berth

// PortConfig says how exposed ports are reached.
type PortConfig struct{}
