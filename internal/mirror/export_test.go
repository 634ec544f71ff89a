package mirror

import "time"

const MaxBacklog = maxBacklog

// Hurried shortens how long a write waits for a majority to link, and how long a call may be silent unless that is 0.
func Hurried(config LeadConfig, wait, patience time.Duration) LeadConfig {
	config.wait, config.patience = wait, patience
	return config
}

// Backlog returns how many calls to a server go on with nobody waiting.
func (m *Leader) Backlog(node string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return int(m.peers[node].backlog.Load())
}
