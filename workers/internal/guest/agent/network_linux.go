package agent

import "github.com/berthworks/berth/workers/internal/guest/wire"

// Network is what the guest keeps of the box's way out.
type Network struct{}

func (a *Agent) serveNetwork(c *call) { c.finish(&wire.Fault{Kind: wire.FaultTooNew}) }
