//go:build amd64 || arm64

package guest

import _ "unsafe" // for go:linkname

//go:linkname sampledFile github.com/nats-io/nats-server/v2/server/pse.procStatFile
var sampledFile string

// stopSampler ends a timer that NATS starts before any package of berth's can run. It reads a file each second until it
// cannot, which in a thousand idle boxes would take a third of a core.
func stopSampler() { sampledFile = "" }
