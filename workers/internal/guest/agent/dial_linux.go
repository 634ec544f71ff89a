package agent

import "github.com/berthworks/berth/workers/internal/guest/wire"

func serveDial(c *call) { c.finish(&wire.Fault{Kind: wire.FaultTooNew}) }
