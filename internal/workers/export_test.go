package workers

import "time"

// SetLeaderlessLimit comes before the Host's first box.
func (h *Host) SetLeaderlessLimit(limit time.Duration) { h.network.leaders.limit = limit }
